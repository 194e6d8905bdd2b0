"""The `ddpg-control` command. Commands import lazily, so that `--help` starts fast."""
