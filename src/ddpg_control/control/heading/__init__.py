"""The estimator and the planner of a ground robot's heading."""
