"""A ground robot's heading, controlled through its yaw rate."""
