"""Training many seeds and methods, and the papers' experiments."""
