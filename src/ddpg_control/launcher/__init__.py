"""From launch arguments to running nodes, for `ros2 launch` and `ddpg-control launch` alike."""
