"""The tracking error of an arm under position control, and its causes."""
