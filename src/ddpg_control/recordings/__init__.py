"""Reading and writing recordings, with no ROS installed."""

METADATA_RECORD_NAME, BAG_FORMAT_VERSION = "ddpg_control", 1
"""The recorder stores the version of its topics and their meaning in this MCAP metadata record."""
