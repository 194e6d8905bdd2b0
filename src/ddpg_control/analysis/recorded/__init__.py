"""Measures a recording, with one module for each kind of loop."""
