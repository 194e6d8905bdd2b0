"""Checks the parameters of Nav2 and of drive controllers against a fitted robot."""
