"""DDPG: networks, replay, methods and the training loop."""
