"""Predicts a ground robot's heading change from the commands sent to it."""

import math
from collections import deque

from ddpg_control.control.robot import Robot


class TurnPredictor:
    """Applies the robot file's delay, gain and first-order lag to the commands."""

    def __init__(self, robot: Robot) -> None:
        model = robot.model
        self._robot, self._gain = robot, model.gain if model else 1.0
        self._delay_s = model.delay_s if model else 0.0
        self._lag_s = max(robot.response_s - self._delay_s, 1e-3)
        self._slip = model.slip if model else 0.0
        self._delay_line: deque[tuple[float, float]] = deque(maxlen=1000)
        self._time: float | None = None
        self._target = self._rate = 0.0

    @property
    def remaining_turn(self) -> float:
        """The remaining turn if the command became zero now, rad."""
        return abs(self._rate) * self._lag_s + abs(self._target) * self._delay_s

    def add_command(self, time: float, rate: float, speed: float) -> None:
        max_rate, gain = (
            self._robot.achievable_rate,
            self._gain * math.exp(-self._slip * abs(speed)),
        )
        self._delay_line.append((time + self._delay_s, min(max(gain * rate, -max_rate), max_rate)))

    def predict_turn(self, time: float) -> float:
        """Advance to `time`, and return the turn since the previous call, rad."""
        turn = 0.0
        while self._delay_line and self._delay_line[0][0] <= time:
            arrival, target = self._delay_line.popleft()
            turn += self._integrate_lag(arrival)
            self._target = target
        return turn + self._integrate_lag(time)

    def _integrate_lag(self, time: float) -> float:
        seconds = 0.0 if self._time is None else max(time - self._time, 0.0)
        rate_change = (self._rate - self._target) * math.expm1(-seconds / self._lag_s)
        self._time, self._rate = time, self._rate + rate_change
        return self._target * seconds - rate_change * self._lag_s
