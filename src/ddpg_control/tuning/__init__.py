"""Identifies a model, tunes the classical controllers on it, and compares them."""
