"""The closed loop of one axis, advanced one period at a time. It takes any `Plant`."""

import numpy as np

from ddpg_control.control.axis import HEADING, Axis, wrap_angle
from ddpg_control.control.controller import Controller
from ddpg_control.control.feedback import Feedback, build_measurement, select_controlled_value
from ddpg_control.control.reference import Target
from ddpg_control.control.response import StepResponse
from ddpg_control.control.robot import Robot
from ddpg_control.sim.plant import Plant, Reading, Trial
from ddpg_control.sim.rollout import TimeStep, generate_rollout


class AxisEnvironment:
    """An `Environment` that observes a `Measurement`. Its truth is the true controlled value."""

    def __init__(
        self, plant: Plant, feedback: Feedback, trial: Trial, initial_command: float = 0.0
    ) -> None:
        """Reset `plant`, and put the setpoint `trial.step` away from its initial value."""
        self._plant, self.feedback, self.trial, self._period_count = plant, feedback, trial, 0
        reading = plant.reset(trial.condition, trial.seed)
        setpoint = self._get_true_value(reading) + trial.step
        self.setpoint = wrap_angle(setpoint) if feedback.sensing.wraps else setpoint
        self.current = self._observe(reading, initial_command)

    def step(self, command: float) -> TimeStep:
        feedback = self.feedback
        applied = feedback.limit_command(feedback.limits, command, self.current.observation)
        self._period_count += 1
        self.current = self._observe(self._plant.step(applied), applied)
        return self.current

    def _get_true_value(self, reading: Reading) -> float:
        sensing = self.feedback.sensing
        return select_controlled_value(sensing, reading.true_position, reading.true_velocity)

    def _observe(self, reading: Reading, applied: float) -> TimeStep:
        reference, time = self.trial.reference, self._period_count * self.feedback.period
        offset, rate = reference.compute_target(time) if reference else Target(0.0)
        measurement = build_measurement(
            self.feedback.sensing, self.setpoint + offset, rate, *reading[:2], applied
        )
        return TimeStep(measurement, applied, self._get_true_value(reading))


def record_response(
    controller: Controller, environment: AxisEnvironment, axis: Axis
) -> StepResponse:
    """Reset `controller`, and run it for the whole trial of a new `environment`."""
    controller.reset()
    period = environment.feedback.period
    steps = list(
        generate_rollout(environment, controller.command, round(environment.trial.hold_s / period))
    )
    return StepResponse(
        time=period * np.arange(len(steps)),
        value=np.array([step.truth for step in steps]),
        command=np.array([step.applied for step in steps[1:]]),
        start=float(steps[0].truth),
        setpoint=environment.setpoint,
        axis=axis,
        rate=np.array([step.observation.rate for step in steps]),
    )


def run_trial(
    controller: Controller, plant: Plant, robot: Robot, trial: Trial, axis: Axis = HEADING
) -> StepResponse:
    """Return a ground robot's response to `trial`."""
    return record_response(controller, AxisEnvironment(plant, robot.feedback, trial), axis)
