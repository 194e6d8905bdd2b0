"""Fault campaigns and endurance runs. Run `python -m campaigns --help`."""
