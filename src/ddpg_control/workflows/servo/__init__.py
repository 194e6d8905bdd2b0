"""`identify` and `autotune` for an arm of position servos."""
