"""Corrects a joint's model while it runs, for a robot file whose model is wrong or missing."""

import math
from collections import deque

import numpy as np

from ddpg_control.control.joint.robot import JointRobot
from ddpg_control.control.joint.setup import JointSetup
from ddpg_control.models.model import UNLIMITED
from ddpg_control.models.rigid import (
    Dynamics,
    advance_axis,
    apply_uncertainty,
    compute_load,
)

INERTIA, OFFSET = 0, 3
"""Indices into the filter's state."""
MEASUREMENT_STD = 0.08
"""The filter's measurement noise, as a fraction of the largest command."""
MIN_INERTIA, MIN_MODELLED_INERTIA, MAX_INERTIA = 0.1, 0.35, 30.0
"""Bounds on the fitted inertia, as multiples of the guessed one or of the robot file's."""
FIT_CLEARANCE = 0.01
"""The extra fraction of the range that bounds from a fitted model keep free at each end."""
MIN_MOVE_S = 0.25
"""The inertia is lowered only after this long a motion in one direction."""
POWER_WINDOW_S, MIN_EXCITATION = 1.0, 0.01
"""The averaging time of `max_damping`'s estimate, and the band-passed command below which that
keeps its prior, as a fraction of the largest command."""


def compute_rest_speed(setup: JointSetup) -> float:
    """A joint whose measured speed is below this may be standing still."""
    return max(0.01 * setup.max_steady_speed, 5 * setup.velocity_noise)


class CommandLog:
    """The recent commands, each with the time at which it was sent (s)."""

    def __init__(self) -> None:
        self._sent: deque[tuple[float, float]] = deque(maxlen=1000)

    def __bool__(self) -> bool:
        return bool(self._sent)

    def add(self, time: float, command: float) -> None:
        self._sent.append((time, command))

    def get_command(self, time: float) -> float:
        return self.list_segments(time, time + 1e-6)[-1][0]

    def list_segments(self, start: float, end: float) -> list[tuple[float, float]]:
        """The (command, duration) pairs from `start` to `end` (s). The oldest command also covers
        the time before it was sent."""
        segments, command = [], 0.0
        for time, command in reversed(self._sent):
            if time < end:
                segments.append((command, end - max(time, start)))
                end = time
            if time <= start:
                break
        else:
            segments.append((command, end - start))
        return segments[::-1]

    def get_mean(self, start: float, end: float) -> float:
        """The time average of the command from `start` to a later `end` (s)."""
        segments = self.list_segments(start, end)
        return sum(command * seconds for command, seconds in segments) / (end - start)

    def predict_state(
        self, model: Dynamics, state: tuple[float, float], start: float, end: float
    ) -> tuple[float, float]:
        """The position and velocity at `end`, by the model, given those at `start`."""
        for command, seconds in self.list_segments(start - model.delay_s, end - model.delay_s):
            if seconds > 0:
                state = advance_axis(model, *state, command, seconds)
        return state


class OnlineFit:
    """A Kalman filter on the terms of

        command = inertia·q̈ + viscous·q̇ + coulomb·sign(q̇) + offset + a·sin(q) + b·cos(q)

    with both sides low-passed. It starts from the robot file's model. It learns only while the
    joint moves, since friction hides the load at rest, and since a frozen sensor seems at rest.
    """

    def __init__(self, robot: JointRobot, setup: JointSetup) -> None:
        model, max_command, joint = setup.model, setup.max_command, robot.joint
        has_model = bool(robot.model or robot.mjcf)
        max_load = max_command * (joint.command == "effort")
        is_held = joint.on_sensor_loss == "hold"
        has_gravity = bool(model.gravity) or (
            joint.unit == "rad" and (bool(joint.range) or is_held)
        )
        lacks_gravity = has_gravity and is_held and not (model.gravity or robot.mjcf)
        self.is_load_known = robot.is_load_known and not lacks_gravity
        """False also for a hinge that must be held though its model has no gravity term."""
        self._setup, self._nominal = setup, model
        self._min_inertia = model.inertia * (MIN_MODELLED_INERTIA if has_model else MIN_INERTIA)
        self.model = model
        self._parameters = np.array(
            [
                *(model.inertia, model.viscous, model.coulomb, model.offset),
                *(model.gravity * math.cos(model.down), -model.gravity * math.sin(model.down)),
            ]
        )
        relative_std = 0.1 if has_model else 0.4
        stds = [
            model.inertia * (0.5 if has_model else 3.0),
            relative_std * max_command / setup.max_steady_speed,
        ]
        gravity_std = has_gravity * (relative_std if self.is_load_known else 0.4)
        offset_std = 0.1 if has_gravity else relative_std
        stds += [max_load * std for std in (relative_std / 4, offset_std, gravity_std, gravity_std)]
        self._covariance = np.diag(np.square(stds))
        self._max_variances = np.square(stds)
        self._drifts = {INERTIA: (model.inertia / 20) ** 2, OFFSET: (max_load / 20) ** 2}
        """Variance per second, by the index of the term."""
        self._smoothing_s = max(2 * setup.total_delay_s, 0.03)
        self._rest_speed = compute_rest_speed(setup)
        self._time, self._velocity, self._moving_s, self._one_way_s = -math.inf, 0.0, 0.0, 0.0
        self._filtered = np.zeros(7)
        self._mean_innovation = self._ripple = self._command_power = self._accel_power = 0.0
        self._mean_command = self._mean_accel = 0.0

    @property
    def max_damping(self) -> float:
        """The highest command per unit of velocity error that keeps a gain margin.

        Near a resonance, or inside backlash, a command accelerates the joint more than its inertia
        predicts. So this uses the measured ratio of the two band-passed signals.
        """
        floor, inertia = (MIN_EXCITATION * self._setup.max_command) ** 2, self.model.inertia
        ratio = math.sqrt((self._command_power + floor) / (self._accel_power + floor / inertia**2))
        if ratio > 0.7 * inertia:
            return self._setup.max_damping
        return min(ratio / (3 * self._setup.total_delay_s), self._setup.max_damping)

    def set_load(self, position: float, command: float) -> None:
        """Make the load at `position` equal `command`. Each term changes by its prior variance, so
        that a hinge's load is attributed to gravity, and varies with the position as that does."""
        regressors = np.array([0.0, 0.0, 0.0, 1.0, math.sin(position), math.cos(position)])
        gain = self._max_variances * regressors
        if variance := gain @ regressors:  # A velocity drive has no load.
            self._parameters += gain / variance * (command - compute_load(self.model, position))
            self.model = self._create_model()

    def update(self, time: float, position: float, velocity: float, commands: CommandLog) -> None:
        if velocity == self._velocity != 0:  # The sensor node extrapolated this sample.
            return
        seconds, previous_velocity = time - self._time, self._velocity
        self._time, self._velocity = time, velocity
        is_moving = abs(velocity) > self._rest_speed
        if not (is_moving and 0 < seconds < 4 * self._setup.period):
            self._moving_s = self._one_way_s = 0.0
            return
        self._one_way_s = self._one_way_s + seconds if velocity * previous_velocity > 0 else 0.0
        arrival = time - self._nominal.delay_s
        command = commands.get_mean(arrival - seconds, arrival)
        command -= self._nominal.stiffness * position
        direction, angle = math.copysign(1.0, velocity), position - velocity * seconds / 2
        row = np.array([0.0, velocity, direction, 1.0, math.sin(angle), math.cos(angle), command])
        if not self._moving_s:  # Until it moves, friction makes the two sides equal.
            self._filtered = row.copy()
            self._filtered[6] = self._mean_command = float(row[:6] @ self._parameters)
            self._mean_accel = 0.0
        row[0] = (velocity - self._filtered[1]) / (self._smoothing_s + seconds)
        self._filtered += (row - self._filtered) * seconds / (self._smoothing_s + seconds)
        self._filtered[0] = row[0]
        is_saturated = abs(velocity - previous_velocity) > 0.8 * self._nominal.accel_limit * seconds
        self._moving_s = self._moving_s + seconds if not is_saturated else 0.0
        self._update_powers(float(row[0]), float(self._filtered[6]), seconds)
        if self._moving_s > self._smoothing_s:
            self._apply_innovation(self._filtered[:6].copy(), float(self._filtered[6]), seconds)

    def get_fitted_setup(self, max_velocity: float) -> JointSetup:
        """The setup with the current estimate as its model, and that estimate's uncertainty."""
        model, max_command = self.model, self._setup.max_command
        std = self._setup.uncertainty._replace(
            inertia=0.4 * model.inertia, viscous=0.0, gravity=0.0, offset=0.05 * max_command
        )
        lowest, highest = self._setup.min_position, self._setup.max_position
        clearance = FIT_CLEARANCE * (highest - lowest) * (highest < UNLIMITED)
        return self._setup._replace(
            model=model,
            uncertainty=std,
            max_velocity=max_velocity,
            max_damping=self.max_damping,
            min_position=lowest + clearance,
            max_position=highest - clearance,
        )

    def describe_mismatch(self, position: float) -> str:
        """How the estimate differs from the robot file beyond its tolerance, if it does."""
        nominal, std, max_command = self._nominal, self._setup.uncertainty, self._setup.max_command
        ratio = self.model.inertia / (nominal.inertia + abs(std.inertia))
        if ratio > 1.3 and self.model.inertia > self.model.viscous * self._setup.period:
            return "it has more inertia"
        expected = compute_load(nominal, position)
        tolerance = abs(compute_load(apply_uncertainty(nominal, std, 1), position) - expected)
        tolerance += nominal.coulomb + max_command / 8
        return "its load differs" * (abs(compute_load(self.model, position) - expected) > tolerance)

    def _update_powers(self, accel: float, command: float, seconds: float) -> None:
        """High-pass the low-passed `accel` and `command`, and average their squares."""
        weight = seconds / (self._smoothing_s + seconds)
        self._mean_accel += weight * (accel - self._mean_accel)
        self._mean_command += weight * (command - self._mean_command)
        weight = seconds / (POWER_WINDOW_S + seconds)
        self._accel_power += weight * ((accel - self._mean_accel) ** 2 - self._accel_power)
        self._command_power += weight * ((command - self._mean_command) ** 2 - self._command_power)

    def _apply_innovation(self, regressors: np.ndarray, command: float, seconds: float) -> None:
        max_command, covariance = self._setup.max_command, self._covariance
        innovation = command - float(regressors @ self._parameters)
        regressors[INERTIA] = self._limit_accel(float(regressors[INERTIA]), innovation)
        for index, drift in self._drifts.items():
            prior = covariance[index, index] + drift * seconds
            covariance[index, index] = min(prior, self._max_variances[index])
        cross_covariance = covariance @ regressors
        variance = float(regressors @ cross_covariance)
        variance += (MEASUREMENT_STD * max_command) ** 2 * self._smoothing_s / seconds
        weights = np.full(6, weight := self._update_weight(innovation, seconds))
        # The governor must learn of more inertia at once. A short move shows only the motor's.
        is_heavier = innovation * cross_covariance[INERTIA] > 0
        is_sustained = self._one_way_s > MIN_MOVE_S
        weights[INERTIA] = math.sqrt(weight) if is_heavier else weight * is_sustained
        limit = 3 * math.sqrt(variance)
        update = weights * cross_covariance
        self._parameters += update * (min(max(innovation, -limit), limit) / variance)
        withheld = cross_covariance - update
        reduction = cross_covariance[:, None] * cross_covariance - withheld[:, None] * withheld
        covariance -= reduction / variance
        self.model = self._create_model()

    def _limit_accel(self, accel: float, innovation: float) -> float:
        """Noise, or more acceleration than the model predicts, would bias the inertia to zero."""
        predicted = accel + innovation / self.model.inertia
        is_valid = abs(accel) * self._smoothing_s >= self._rest_speed and accel * predicted > 0
        return min(accel, predicted, key=abs) if is_valid else 0.0

    def _update_weight(self, innovation: float, seconds: float) -> float:
        """Return the fraction of the Kalman update to apply.

        Flexibility and backlash make the innovation oscillate, whereas a wrong load keeps it
        steady. So its ripple lowers the weight.
        """
        change = innovation - self._mean_innovation
        self._mean_innovation += change * seconds / (seconds + 0.1)
        self._ripple = max(change**2, self._ripple * math.exp(-seconds / 0.1))
        return 1 / (1 + self._ripple / (MEASUREMENT_STD * self._setup.max_command) ** 2)

    def _create_model(self) -> Dynamics:
        inertia, viscous, coulomb, offset, sine, cosine = self._parameters.tolist()
        nominal = self._nominal
        return nominal._replace(
            inertia=min(max(inertia, self._min_inertia), MAX_INERTIA * nominal.inertia),
            viscous=max(viscous, nominal.viscous / 4),
            coulomb=max(coulomb, 0.0),
            offset=offset,
            gravity=math.hypot(sine, cosine),
            down=math.atan2(-cosine, sine),
        )
