"""The Fetch arm's gripper position, controlled through its velocity."""
