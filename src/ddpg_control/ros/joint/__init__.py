"""A joint's ROS messages, scenarios and training episodes."""
