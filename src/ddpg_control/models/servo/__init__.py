"""The model of an arm of position servos, in numpy, for batches of rollouts."""
