"""Fits a joint's model to a recording."""
