"""Reading the log of an arm under position control."""
