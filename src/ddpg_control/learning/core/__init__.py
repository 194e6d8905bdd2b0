"""The DDPG update: networks, replay, and the stages that a method can replace or extend."""
