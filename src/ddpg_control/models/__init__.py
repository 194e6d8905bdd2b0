"""Plant models: step functions on vectors, with named parameters and one command delay."""
