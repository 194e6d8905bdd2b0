"""Fits the turning model: the response of a ground robot's heading to its velocity commands."""
