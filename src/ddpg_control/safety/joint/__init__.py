"""A joint's limits, its monitors, and the hold that stops it."""
