"""The ROS messages of an arm of position servos."""
