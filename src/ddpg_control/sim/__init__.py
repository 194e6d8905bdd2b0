"""Simulated robots and the Gymnasium tasks built on them."""
