"""An arm's sensor node, controller and guard on a MuJoCo arm, in one process and without ROS."""

from collections import deque
from typing import NamedTuple

import numpy as np

from ddpg_control.control.servo.controller import DIRECT, ArmController
from ddpg_control.control.servo.reference import ReferenceGenerator, select_rest_pose
from ddpg_control.control.servo.robot import ArmRobot
from ddpg_control.control.servo.sensing import ArmTracker
from ddpg_control.control.servo.trajectory import Waypoints
from ddpg_control.errors import InputError
from ddpg_control.launcher.settings import resolve_settings
from ddpg_control.safety.guard import Guard
from ddpg_control.safety.servo.envelope import ServoEnvelope, create_sample
from ddpg_control.safety.status import State, Status
from ddpg_control.sim.servo.plant import MujocoArm

EXAMPLE = ArmRobot.load()
SETTINGS = resolve_settings("guard", {}, EXAMPLE, "guard")
SENSOR_SETTINGS = resolve_settings("servo_sensor", {}, EXAMPLE, "servo_sensor")


class IntegratingController(ArmController):
    """A lead and a fast integrator with no anti-windup and no limits: the guard's worst case."""

    name, preview_steps = "feedforward", 5

    def reset(self, command=None):
        self._initial_command, self._integral = command, None

    def compute_command(self, reference, position, velocity=None):
        if self._integral is None:
            has_command = self._initial_command is not None
            self._integral = self._initial_command - reference[0] if has_command else 0.0
        self._integral = self._integral + 2 * self.period * (reference[0] - position)
        return reference[: self.preview_steps][-1] + self._integral


def draw_arm(rng):
    """Return a robot file with no model, and a plant with random servos, play and payload."""
    effects = {
        "delay_s": rng.uniform(0.01, 0.08),
        "backlash": rng.uniform(0, 0.035),
        "dead_band": rng.uniform(0, 0.008),
    }
    period = rng.choice((0.01, 0.02, 1 / 30))
    robot = EXAMPLE.model_copy(
        update={"period": period, "mjcf": EXAMPLE.mjcf.model_copy(update=effects)}
    )
    plant = MujocoArm(robot)
    model, stiffness = plant.model, np.exp(rng.uniform(np.log(0.5), np.log(3)))
    model.actuator_gainprm[:, 0] *= stiffness
    model.actuator_biasprm[:, 1] *= stiffness
    model.actuator_forcerange[:] *= 2
    model.dof_damping[:] = model.actuator_gainprm[:, 0] * rng.uniform(0.04, 0.15)
    model.body_mass[-1] += rng.uniform(0, 0.1)
    return robot, plant


class Row(NamedTuple):
    time: float
    status: Status
    reference: np.ndarray
    command: np.ndarray
    true_position: np.ndarray


class ArmBench:
    """Connects the same objects as the nodes do. Faults replace its attributes.

    Attributes:
        read_encoders: (true readings) -> a list of (stamp, names, positions) messages.
        filter_command: (the controller's command) -> what the guard receives, or None.
        stream: (time) -> the setpoint that a source sends in this period, or None.
        rejections: The reasons for which input was rejected.
    """

    def __init__(self, robot, plant, controller, fallback=None):
        self.robot, self.plant, self.time = robot, plant, 0.0
        self._controllers = [each for each in (controller, fallback) if each]
        preview_steps = max(each.preview_steps for each in self._controllers)
        self.envelope = ServoEnvelope(robot, SETTINGS.blocked_travel)
        self.guard = Guard(SETTINGS, self.envelope, controller.name, fallback and fallback.name)
        self.generator = ReferenceGenerator(robot, robot.names, preview_steps)
        self._tracker = ArmTracker(robot, SENSOR_SETTINGS.stale_s)
        self.read_encoders = self.create_messages
        self.filter_command, self.stream = lambda command: command, lambda time: None
        self._measured, self._command, self._is_engaged = plant.reset(), plant.home, False
        self.rows, self.rejections = [], deque(maxlen=100)
        self.run(3 * robot.period)

    def create_messages(self, positions):
        return [(self.time, self.robot.names, positions)]

    @property
    def is_latched(self):
        return self.guard.status.state is State.LATCHED

    def send_trajectory(self, times, positions, names=None):
        """Send waypoints at which the arm is at rest."""
        derivatives = np.stack([positions, np.zeros_like(positions)], axis=1)
        self.send_waypoints(Waypoints(np.array(times, float), derivatives), names)

    def send_waypoints(self, waypoints, names=None):
        self._send_input(self.generator.follow_trajectory, names or self.robot.names, waypoints)

    def release(self):
        self.guard.release()
        self.guard.needs_setpoint = False
        self.run(2 * self.robot.period)

    def run(self, duration_s):
        for _ in range(round(duration_s / self.robot.period)):
            self._step()
        return self

    def _send_input(self, follow, names, values):
        position, _ = self._tracker.estimate_state(self.time, self.robot.names)
        applied = np.nan * position if self.envelope.command is None else self.envelope.command
        compensated_count = len(position) * (self.guard.controller != DIRECT)
        self.generator.rest_pose = select_rest_pose(position, applied, compensated_count)
        try:
            if not self.guard.status.is_stopped:
                follow(self.time, names, values)
        except InputError as error:
            self.rejections.append(str(error))

    def _step(self):
        if (setpoint := self.stream(self.time)) is not None:
            self._send_input(self.generator.follow_setpoint, self.robot.names, setpoint)
        self.time, stamp = self.time + self.robot.period, len(self.rows) + 1
        for message in self.read_encoders(self._measured.copy()):
            self._tracker.update(self.time, *message)
        position, fault = self._tracker.estimate_state(self.time, self.robot.names)
        if fault or self.guard.status.is_stopped:
            self.generator.clear()
        window = self.generator.compute_window(self.time)
        self.guard.process_sample(self.time, sample := create_sample(stamp, position, window))
        for index, controller in enumerate(self._controllers if len(window) else ()):
            if not self._is_engaged:
                controller.reset(self.envelope.command)
            elif self.envelope.command is not None:
                controller.set_applied_command(self.envelope.command)
            command = controller.compute_command(window, position)
            if (command := command if index else self.filter_command(command)) is not None:
                self.guard.submit_command(controller.name, stamp, command)
        previous_status = self.guard.status
        if command := self.guard.select_command(self.time):
            self._command = command.value
        is_takeover = self.guard.status.state is State.TAKEN_OVER is not previous_status.state
        self._is_engaged = len(window) > 0 and not is_takeover
        reference = sample.position + sample.error
        row = Row(self.time, self.guard.status, reference, self._command, self.plant.position)
        self.rows.append(row)
        self._measured = self.plant.step(self._command)
