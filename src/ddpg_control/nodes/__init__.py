"""The ROS 2 nodes, one in each file. Each runs as `python -m ddpg_control.nodes.NAME`."""
