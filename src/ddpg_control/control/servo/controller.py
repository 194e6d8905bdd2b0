"""The interface of an arm's controllers, and `direct`, which sends the reference itself."""

import numpy as np
from numpy.typing import ArrayLike

from ddpg_control.control.servo.robot import ArmRobot
from ddpg_control.control.values import clip
from ddpg_control.errors import InputError

DIRECT, FEEDFORWARD, POLICY = CONTROLLER_NAMES = "direct", "feedforward", "ddpg"


class ArmController:
    """The controller `direct`, and the base class of the others, which offset its command.

    The guard's monitors do not run here, so nothing detects a failed sensor or a blocked joint.

    Attributes:
        name: `direct`, `feedforward` or `ddpg`.
        period: The time between two calls of `compute_command`, s.
        joint_names: The order of the joints in every array.
        preview_steps: The number of rows of a reference that are used. Further rows are ignored.
    """

    name = DIRECT
    preview_steps = 1

    def __init__(self, robot: ArmRobot) -> None:
        self.robot, self.period, self.joint_names = robot, robot.period, robot.names
        self.limits = robot.limits
        self._applied: np.ndarray | None = None

    def reset(self, command: ArrayLike | None = None) -> None:
        """Clear the controller's state. Call this after any pause in control.

        Args:
            command: The position commands in force. By default they are the next reference.

        Raises:
            InputError: `command` is not one finite number for each joint.
        """
        if command is not None and np.ndim(command) == 0:
            command = np.full(len(self.joint_names), command)
        self._applied = None if command is None else self._read_vector(command, "command")

    def set_applied_command(self, command: ArrayLike) -> None:
        """Report what the arm was sent, if that was not the last result of `compute_command`."""
        self._applied = self._read_vector(command, "command")

    def compute_command(
        self, reference: ArrayLike, position: ArrayLike, velocity: ArrayLike | None = None
    ) -> np.ndarray:
        """Return this period's position commands, within the limits. Call it once a period.

        Args:
            reference: The setpoints now and in the following periods, as far as they are known:
                [steps, joints], or [joints] with no preview. It is clipped to each joint's range.
            position: The measured positions, [joints], in rad or m.
            velocity: Not used: servos report it late or coarsely, so positions are differenced.

        Raises:
            InputError: A value is not finite or has the wrong shape. The state is then unchanged.
        """
        window, measured = self._read_window(reference), self._read_vector(position, "position")
        previous = window[0] if self._applied is None else self._applied
        requested = self._request_command(window, measured, previous)
        self._applied = self.limits.limit_command(requested, window[0], previous)
        return self._applied.copy()

    def _request_command(
        self, window: np.ndarray, position: np.ndarray, previous: np.ndarray
    ) -> np.ndarray:
        """Return the unlimited command. `previous` is the one applied in the last period."""
        return window[0]

    def _read_vector(self, value: ArrayLike, name: str) -> np.ndarray:
        vector, count = np.array(value, float, ndmin=1), len(self.joint_names)
        if vector.shape != (count,) or not np.isfinite(vector).all():
            raise InputError(f"{name} must be {count} finite numbers, and is {value!r}")
        return vector

    def _read_window(self, reference: ArrayLike) -> np.ndarray:
        window, count = np.asarray(reference, float), len(self.joint_names)
        if window.ndim < 2:
            window = window.reshape(-1, 1) if count == 1 else window.reshape(1, -1)
        if window.shape[1:] != (count,) or not len(window):
            raise InputError(f"reference has shape {np.shape(reference)}, not [steps, {count}]")
        if not np.isfinite(window := window[: self.preview_steps]).all():
            raise InputError(f"reference must be finite, and is {reference!r}")
        return clip(window, self.limits.lower, self.limits.upper)
