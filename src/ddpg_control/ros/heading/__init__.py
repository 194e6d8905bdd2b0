"""A ground robot's ROS messages, scenarios and training episodes."""
