"""A ground robot simulated from its fitted turning model."""

import math
from dataclasses import replace

from ddpg_control.control.robot import TurningModel
from ddpg_control.models.model import Simulator
from ddpg_control.models.residual import Residual
from ddpg_control.models.turning import Turning, create_turning_model
from ddpg_control.sim.plant import Condition, Odometry, Reading, Sensor


def select_turning(fit: TurningModel, condition: Condition, residual: Residual | None) -> Turning:
    """The fit's intervals scale with its errors, so they shrink by the part that was learned."""
    turning = fit.get_turning(condition.load * (residual.error_ratio if residual else 1.0))
    return turning._replace(delay_s=turning.delay_s + condition.latency_s)


class FittedPlant:
    """A `GroundPlant`."""

    def __init__(self, fit: TurningModel, period: float, residual: Residual | None = None) -> None:
        self._fit, self._period, self._residual = fit, period, residual
        self.reset(Condition(), 0)

    def reset(self, condition: Condition, seed: int) -> Reading:
        fit, self._condition = self._fit, condition
        turning, residual = select_turning(fit, condition, self._residual), self._residual
        model = create_turning_model(turning, fit.wheels, self._period)
        member = residual.select_member(seed, is_held_out=True) if residual else None
        model = replace(model, residual=residual)
        self._simulator = Simulator(model, model.start_at_rest(), member=member)
        self._sensor = Sensor(seed, (fit.heading_noise, fit.rate_noise), wraps=True)
        self._odometry = Odometry(0.0, 0.0, condition.speed)
        return self._sensor.read(0.0, 0.0)

    def step(self, yaw_rate: float, speed: float | None = None) -> Reading:
        speed = self._condition.speed if speed is None else speed
        heading, rate = self._simulator.step(
            (yaw_rate, speed, self._condition.compute_drift(speed))
        )
        x, y, _ = self._odometry
        distance = speed * self._period
        self._odometry = Odometry(
            x + distance * math.cos(heading), y + distance * math.sin(heading), speed
        )
        return self._sensor.read(heading, rate)

    def get_odometry(self) -> Odometry:
        return self._odometry
