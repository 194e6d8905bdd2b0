"""One joint or wheel: its robot file, its dynamics and its controllers."""
