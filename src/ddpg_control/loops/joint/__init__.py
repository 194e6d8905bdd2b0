"""The loop of one joint or wheel: its position or its velocity."""
