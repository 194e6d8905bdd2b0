"""Fits a `Drivetrain` to a joint's log by the prediction-error method.

An observer runs each candidate along the log and corrects its rigid-body motion with the measured
position. The innovations are nearly white for the right candidate, so closed-loop logs serve too.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
from scipy.optimize import least_squares

from ddpg_control.control.joint.variant import MAX_RESONANCE_HZ
from ddpg_control.models.compliant import Drivetrain, create_joint_model
from ddpg_control.models.rigid import Dynamics
from ddpg_control.recordings.signals import Signal
from ddpg_control.sim.predictor import compute_observer_gains, predict_motion
from ddpg_control.tuning.identify.joint.log import JointLog

Candidate = dict[str, float]
"""The values of `Dynamics` and of `Drivetrain`, by name."""
PARAMETER_NAMES = (*Dynamics._fields, *Drivetrain._fields)
JOINT_MODEL = create_joint_model(Dynamics(1.0), Drivetrain(), period=0.0)
OBSERVER_BANDWIDTH = 25.0
"""1/s."""
MAX_SAMPLE_COUNT = 6000
"""Of a longer log, the segment whose command changes most is used."""
WARM_UP_S = 0.5
"""Innovations are ignored for this long after the observer starts."""
OUTLIER_SIGMAS = 3.0
"""The loss is quadratic up to this multiple of the RMS innovation, and linear beyond it."""


class DrivetrainFit:
    """The innovations and the cost of candidates on one log, and their least-squares refinement."""

    def __init__(
        self,
        log: JointLog,
        used: np.ndarray,
        model: Dynamics,
        velocity: Signal | None,
        period: float,
    ) -> None:
        """`used` selects samples of `log`. `model` is its rigid fit, which gives the scales.

        Resonances are considered up to the Nyquist frequency of the log or of the control `period`.
        """
        if len(log.time) > MAX_SAMPLE_COUNT:
            activity = np.cumsum(abs(np.diff(log.command.sample_held(log.time), prepend=0)) * used)
            first = int((activity[MAX_SAMPLE_COUNT:] - activity[:-MAX_SAMPLE_COUNT]).argmax())
            segment = slice(first, first + MAX_SAMPLE_COUNT)
            log, used = log.select_samples(segment), used[segment]
        start_time = np.maximum.accumulate(np.where(log.is_restart, log.time, -np.inf))
        self.log, self.used = log, used & (log.time > start_time + WARM_UP_S)
        gains = compute_observer_gains(log.time, log.is_restart, OBSERVER_BANDWIDTH)
        self._observer_log = log.observer_log._replace(gains=gains)
        measured = [log.position]
        if velocity:
            measured.append(np.interp(log.time, velocity.time, velocity.values))
        self._measured = np.array(measured)[:, self.used]

        self.effort = float(np.std(log.command.sample_held(log.time)))
        self.speed = float(np.std(log.compute_displacement(4))) / (4 * log.spacing)
        self.span = float(np.ptp(log.position))
        self.max_resonance_hz = min(0.6 / min(log.spacing, period), MAX_RESONANCE_HZ / 2)
        effort, speed, max_lag_s = self.effort, self.speed, 0.3
        self._limits = {  # The lower bound, the upper bound and the finite-difference step.
            "inertia": (model.inertia / 10, 10 * model.inertia, model.inertia / 100),
            "viscous": (0.0, math.inf, effort / speed / 200),
            "coulomb": (0.0, math.inf, effort / 200),
            "gravity": (-math.inf, math.inf, effort / 200),
            "offset": (-math.inf, math.inf, effort / 200),
            "delay_s": (-log.spacing / 2, model.delay_s + 0.1, 3e-4),
            "resonance_hz": (1.0, 1.5 * self.max_resonance_hz, 0.05),
            "motor_fraction": (0.05, 0.95, 0.005),
            "damping_ratio": (0.01, 0.7, 0.005),
            "backlash": (0.0, self.span, min(self.span, speed) / 5000),
            "link_friction_fraction": (0.0, 0.8, 0.02),
            "stiction": (0.0, math.inf, effort / 100),
            "stribeck_velocity": (speed / 300, speed / 5, speed / 500),
            "drive_lag_s": (0.0, max_lag_s, 5e-4),
            "velocity_lag_s": (0.0, max_lag_s, 5e-4),
        }

    def compute_innovations(self, candidate: Candidate) -> np.ndarray:
        """Return measured minus predicted [channel, sample]: the position, then any velocity."""
        values = np.array([[candidate[name] for name in PARAMETER_NAMES]], float)
        predicted = predict_motion(JOINT_MODEL, values, self._observer_log)[:, 0, :, 0]
        innovations = self._measured - predicted[: len(self._measured), self.used]
        return np.asarray(np.fmin(np.fmax(innovations, -1e6 * self.speed), 1e6 * self.speed))

    def compute_cost(self, candidate: Candidate) -> float:
        """Return the logarithm of the innovations' variance, averaged over the channels."""
        return self._score(self.compute_innovations(candidate))

    def _compute_rms(self, innovations: np.ndarray) -> np.ndarray:
        """Of each channel, with outliers clipped. The floor stands for integration error."""
        squares = innovations**2
        clipped = np.minimum(squares, OUTLIER_SIGMAS**2 * squares.mean(axis=1, keepdims=True))
        floor = self.speed * np.array([[1e-5], [1e-3]])[: len(squares)]
        return np.asarray(np.sqrt(clipped.mean(axis=1, keepdims=True) + floor**2))

    def _score(self, innovations: np.ndarray) -> float:
        return 2 * float(np.log(self._compute_rms(innovations)).mean())

    def _compute_jacobian(self, candidate: Candidate, names: Sequence[str]) -> np.ndarray:
        """The change of the innovations [name, channel, sample] per finite-difference step."""
        stepped = (candidate | {name: candidate[name] + self._limits[name][2]} for name in names)
        innovations = np.array([self.compute_innovations(each) for each in stepped])
        return np.asarray(innovations - self.compute_innovations(candidate))

    def refine_parameters(
        self, start: Candidate, names: Sequence[str], evaluation_count: int
    ) -> Candidate:
        """Return `start` with the values of `names` fitted, in at most `evaluation_count` steps."""
        low, high, step = np.array([self._limits[name] for name in names]).T
        initial = np.clip([start[name] for name in names], low + step, high - step)
        rms = self._compute_rms(self.compute_innovations(start))

        def build(steps: np.ndarray) -> Candidate:
            return start | dict(zip(names, (initial + step * (steps - 10)).tolist(), strict=True))

        result = least_squares(  # Its first trust region is as large as its start, so that is 10.
            lambda steps: (self.compute_innovations(build(steps)) / rms).ravel(),
            np.full(len(names), 10.0),
            lambda steps: (
                (self._compute_jacobian(build(steps), names) / rms).reshape(len(names), -1).T
            ),
            ((low - initial) / step + 10, (high - initial) / step + 10),
            loss="soft_l1",
            f_scale=OUTLIER_SIGMAS,
            ftol=2e-3,
            max_nfev=evaluation_count,
        )
        return min(build(result.x), start, key=self.compute_cost)

    def linearise_cost(self, base: Candidate, names: Sequence[str]) -> Callable[[Candidate], float]:
        """Return the cost that a candidate near `base` would have if `names` were fitted again."""
        rms = self._compute_rms(self.compute_innovations(base))
        jacobian = (self._compute_jacobian(base, names) / rms).reshape(len(names), -1)
        inverse = np.linalg.pinv(jacobian @ jacobian.T, 1e-6)

        def estimate_cost(candidate: Candidate) -> float:
            scaled = (self.compute_innovations(candidate) / rms).ravel()
            scaled -= inverse @ (jacobian @ scaled) @ jacobian
            return self._score(scaled.reshape(len(rms), -1) * rms)

        return estimate_cost
