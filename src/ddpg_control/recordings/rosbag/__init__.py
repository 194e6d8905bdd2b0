"""Reads rosbags of every storage format into arrays, with no ROS installed."""
