"""Simulated arms of position servos."""
