"""A training run: its rounds, evaluations, checkpoints and directory."""
