"""Learns an arm's residual and its controllers, by gradients through the servo model."""
