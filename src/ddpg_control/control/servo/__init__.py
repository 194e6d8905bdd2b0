"""An arm of position servos: its robot file, its limits and its controllers."""
