"""DDPG whose policy gradient passes through the model for some steps before the critic."""
