"""Reads a ground robot's heading, commands and setpoints from a recording, and diagnoses faults."""
