"""Helpers that tests, benchmarks and campaigns share."""
