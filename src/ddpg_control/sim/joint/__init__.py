"""One joint or wheel in simulation."""
