"""Fits the parametric model of an arm of position servos."""
