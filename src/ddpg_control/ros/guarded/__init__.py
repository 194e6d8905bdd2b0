"""The ROS side of a loop that runs through the guard: one error in, and one command out."""
