"""The guard, which selects the command sent to the robot, and its fault monitors."""
