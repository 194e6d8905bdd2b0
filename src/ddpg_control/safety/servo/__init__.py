"""The guard's limits and monitors for an arm of position servos."""
