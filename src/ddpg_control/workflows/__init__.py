"""Commands that chain several others."""
