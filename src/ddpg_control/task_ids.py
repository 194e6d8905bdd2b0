"""The Gymnasium ids that this package registers."""

CAR_TASK = "ddpg_control/CarHeading-v0"
