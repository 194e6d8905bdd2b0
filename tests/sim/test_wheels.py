"""Wheel saturation and slip in a fitted model."""

import math

import pytest

from ddpg_control.control.robot import TurningModel
from ddpg_control.errors import InputError
from ddpg_control.sim.fitted_plant import FittedPlant

IDEAL_MODEL = {"gain": 1, "lag_s": 0, "delay_s": 0, "rate_noise": 0}
WHEEL_LIMIT = {"wheel_speed_limit": 0.21, "track": 0.16}


@pytest.mark.parametrize(
    ("terms", "command", "speed", "rate"),
    [
        ({}, 1, 0.2, 1),
        (WHEEL_LIMIT, 1, 0.1, 1),
        (WHEEL_LIMIT, -1, 0.2, -0.09 / 0.16),
        (WHEEL_LIMIT, 1, -0.2, 0.09 / 0.16),
        (WHEEL_LIMIT, 5, 0, 0.42 / 0.16),
        ({"slip": 0.5}, 1, 0, 1),
        ({"slip": 0.5}, 1, -2, 1 / math.e),
    ],
)
def test_forward_speed_reduces_the_yaw_rate(terms, command, speed, rate):
    plant = FittedPlant(TurningModel(**IDEAL_MODEL, **terms), 0.05)
    assert plant.step(command, speed).velocity == pytest.approx(rate)


def test_a_wheel_limit_needs_its_track():
    with pytest.raises(InputError, match="both 'wheel_speed_limit' and 'track'"):
        TurningModel.parse({**IDEAL_MODEL, "wheel_speed_limit": 0.2}, "robot.yaml")
