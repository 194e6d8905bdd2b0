"""True plants from six families outside the parametric model: drawing, recording and testing one.

    case = draw_case("casters", seed, directory)
    write_limits(case, directory / "limits.yaml")
    record_excitation(case, directory / "log.csv")
    evaluate_controller(case, ddpg_control.load_controller(tuned_directory, "ddpg"))

The trials and tolerances follow from the true plant alone, so no fit can change them.
"""

import math
from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np

from benchmarks.heading_plants import VEHICLE_SAMPLERS, draw_vehicle
from benchmarks.joint_plants import MOTOR_RATE, TrueJoint, TruePlant, draw_joint
from ddpg_control.analysis.run import Run
from ddpg_control.analysis.scoring import WARM_UP_FRACTION
from ddpg_control.control.excitation import DURATION_S, create_excitation
from ddpg_control.control.joint.envelope import apply_bounds
from ddpg_control.control.joint.excitation import JointExcitation
from ddpg_control.control.joint.online_fit import OnlineFit
from ddpg_control.control.joint.setup import JointSetup
from ddpg_control.control.reference import Reference
from ddpg_control.control.response import StepResponse
from ddpg_control.files import write_yaml
from ddpg_control.loops.axis_loop import AxisLoop
from ddpg_control.loops.catalogue import find_loop
from ddpg_control.loops.joint.trials import find_workspace
from ddpg_control.loops.tuned_controller import TunedController
from ddpg_control.safety.joint.envelope import MIN_CROSSING_S
from ddpg_control.sim.joint.plant import compute_start_state
from ddpg_control.sim.plant import Condition, Plant, Reading, Trial
from ddpg_control.tuning.margins import CHATTER_FACTOR

JOINT_DEFECTS = {
    "flexibility": ("flexibility",),
    "backlash": ("backlash", "stiction"),
    "drive_lag": ("drive_lag",),
}
FAMILIES = (*JOINT_DEFECTS, *VEHICLE_SAMPLERS)
JOINT_KINDS = ("arm", "turntable", "slide", "lift")
NOISE_SEED = 23
PREVIEW_S = 1.0
"""A controller is given the reference this far ahead."""
OSCILLATION_BANDS = 3.0
"""A response is unstable if its last third exceeds this many settling bands on both sides."""
CORNER_FRACTION = 0.2
"""A saturating drive gives full effort up to this fraction of its no-load speed."""


def limit_effort(command: float, rate: float, max_command: float, no_load_speed: float) -> float:
    """Clip `command` to a torque-speed curve that falls to zero at `no_load_speed`."""
    headroom = (1 - math.copysign(1.0, command) * rate / no_load_speed) / (1 - CORNER_FRACTION)
    return math.copysign(min(abs(command), max_command * max(headroom, 0.0)), command)


class SaturatingJoint(TruePlant):
    def __init__(self, joint: TrueJoint, no_load_speed: float) -> None:
        super().__init__(joint)
        self.drive_limits = float(joint.rigid_robot.joint.max_command), no_load_speed

    def step(self, command: float) -> Reading:
        return super().step(limit_effort(command, self.state[MOTOR_RATE], *self.drive_limits))


class Case(NamedTuple):
    family: str
    seed: int
    plant: Plant
    loop: AxisLoop
    """It defines the trials and tolerances. Its robot is the true MJCF, or the rigid joint."""

    @property
    def is_joint(self) -> bool:
        return self.family in JOINT_DEFECTS

    @property
    def nominal_condition(self) -> Condition:
        """The condition in which logs are recorded."""
        if self.is_joint:
            return Condition(start=sum(find_workspace(self.loop.setup)) / 2)
        return Condition(speed=self.loop.robot.nominal_speed)

    def compute_holding_command(self, condition: Condition) -> float:
        return compute_start_state(self.loop.setup, condition).command if self.is_joint else 0.0


def draw_case(family: str, seed: int, directory: Path) -> Case:
    """Draw a plant of one of `FAMILIES`. A vehicle's MJCF is written to `directory`."""
    directory.mkdir(parents=True, exist_ok=True)
    if family in VEHICLE_SAMPLERS:
        loop = find_loop(robot=draw_vehicle(family, seed, directory))
        return Case(family, seed, loop.plant, loop)
    kind = JOINT_KINDS[seed // len(FAMILIES) % len(JOINT_KINDS)]
    joint = draw_joint(seed, JOINT_DEFECTS[family], kind)
    loop, no_load_speed = find_loop(robot=joint.rigid_robot), math.inf
    if family == "drive_lag":
        no_load_speed = loop.setup.max_steady_speed * np.random.default_rng([seed, 24]).uniform(
            1.3, 2.2
        )
    return Case(family, seed, SaturatingJoint(joint, no_load_speed), loop)


def write_limits(case: Case, path: Path) -> Path:
    """Write the robot file that a user starts from: limits and tolerances, and no model."""
    values = case.loop.robot.model_dump(
        mode="json", exclude={"model", "mjcf"}, exclude_defaults=True
    )
    tolerances = case.loop.axis.tolerances
    names = "band", "steady_error", "jitter"
    values["tolerances"] = {name: float(getattr(tolerances, name)) for name in names}
    write_yaml(path, values)
    return path


def _write_log(case: Case, path: Path, rows: list[tuple[float, float, float]]) -> Path:
    """`rows` holds each period's measured position and velocity, then its command."""
    table = np.column_stack([case.loop.period * np.arange(len(rows)), rows])
    header = "time,position,velocity,command"
    if not case.is_joint:
        table = np.column_stack([table, np.full(len(rows), case.nominal_condition.speed)])
        header = "time,yaw_rad,gyro_z,cmd_yaw_rate,cmd_speed"
    np.savetxt(path, table, "%.10g", ",", header=header, comments="")
    return path


def record_excitation(case: Case, path: Path) -> Path:
    """Write a CSV of `scenario:=excite`, run from a robot file that has only limits."""
    plant, condition, rows = case.plant, case.nominal_condition, []
    limits = case.loop.robot.model_copy(update={"model": None, "mjcf": None})
    reading = plant.reset(condition, case.seed)
    if not case.is_joint:
        for command in create_excitation(limits, case.seed).tolist():
            rows.append((*reading[:2], command))
            reading = plant.step(command)
        return _write_log(case, path, rows)

    setup, command = JointSetup.from_robot(limits), case.compute_holding_command(condition)
    excitation = JointExcitation(setup, fit := OnlineFit(limits, setup), case.seed)
    max_velocity = min(
        setup.max_velocity, (setup.max_position - setup.min_position) / MIN_CROSSING_S
    )
    for _ in range(excitation.periods):
        requested = excitation.command(*reading[:2], command)
        envelope = fit.fitted_setup()._replace(max_velocity=max_velocity)
        command = apply_bounds(envelope, requested, *reading[:2])
        rows.append((*reading[:2], command))
        reading = plant.step(command)
    return _write_log(case, path, rows)


def compute_path(trial: Trial, period: float, extra_count: int = 0) -> np.ndarray:
    """The setpoint's offset at each sample of `trial`, and at `extra_count` further ones."""
    reference, count = trial.reference or Reference(), round(trial.hold_s / period) + 1
    return np.array(
        [reference.compute_target(k * period).value for k in range(count + extra_count)]
    )


def _run_periods(
    case: Case, controller: TunedController, reading: Reading, setpoint: float, trial: Trial
) -> Iterator[tuple[Reading, float, Reading]]:
    """Yield each period's reading, the command for it, and the next reading."""
    preview_count = round(PREVIEW_S / case.loop.period)
    path = setpoint + compute_path(trial, case.loop.period, preview_count)
    path = path.clip(*case.loop.setpoint_range)
    for k in range(round(trial.hold_s / case.loop.period)):
        command = controller.compute_command(path[k : k + preview_count], *reading[:2])
        previous, reading = reading, case.plant.step(command)
        yield previous, command, reading


def record_closed_loop(case: Case, controller: TunedController, path: Path) -> Path:
    """Write a CSV of one minute under `controller`: random steps, and a sine after every third."""
    loop, condition, rng = case.loop, case.nominal_condition, np.random.default_rng([case.seed, 25])
    steps, sines = loop.list_trials(), loop.list_tracking_trials()[:2]
    sizes = [abs(trial.step) for trial in steps]
    low, high = find_workspace(loop.setup) if case.is_joint else (-math.pi, math.pi)
    reading, rows = case.plant.reset(condition, case.seed + 1), []
    controller.reset(case.compute_holding_command(condition))
    setpoint, row_count = reading.true_position, round(DURATION_S / loop.period)
    while len(rows) < row_count:
        sine = sines[rng.integers(len(sines))]
        sine = sine._replace(hold_s=min(1 / sine.reference.hertz, DURATION_S / 10))
        for trial in [steps[0]._replace(hold_s=0.6 * steps[0].hold_s)] * 3 + [sine]:
            if not trial.reference:
                size = min(sizes) * (max(sizes) / min(sizes)) ** rng.random()
                setpoint += math.copysign(size, rng.uniform(low, high) - setpoint)
                setpoint = min(max(setpoint, low), high)
            periods = list(_run_periods(case, controller, reading, setpoint, trial))
            rows += [(*measured[:2], command) for measured, command, _ in periods]
            reading = periods[-1][-1]
    return _write_log(case, path, rows[:row_count])


def simulate_trial(case: Case, controller: TunedController, trial: Trial) -> StepResponse:
    """Run `trial` on the true plant. `controller` applies the command limits of its robot file."""
    first = case.plant.reset(trial.condition, trial.seed)
    controller.reset(case.compute_holding_command(trial.condition))
    setpoint = first.true_position + trial.step
    _, commands, readings = zip(
        *_run_periods(case, controller, first, setpoint, trial), strict=True
    )
    values = np.array([reading.true_position for reading in (first, *readings)])
    time = case.loop.period * np.arange(len(values))
    return StepResponse(time, values, np.array(commands), values[0], setpoint, axis=case.loop.axis)


def compute_tracking_error(trial: Trial, response: StepResponse) -> float:
    """The RMS error after the warm-up, in the axis's unit."""
    errors = compute_path(trial, float(response.time[1])) - response.displacement
    return float(np.sqrt(np.mean(errors[response.time >= WARM_UP_FRACTION * trial.hold_s] ** 2)))


def is_unstable(response: StepResponse) -> bool:
    """Whether it ends further away than it began, keeps oscillating, or its command chatters."""
    tolerances, errors = response.axis.tolerances, response.error[-len(response.time) // 3 :]
    band = tolerances.compute_band(response.size)
    return bool(
        not abs(errors[-1]) <= abs(response.size) + band
        or min(errors.max(), -errors.min()) > OSCILLATION_BANDS * band
        or response.command[-len(errors) :].std() > CHATTER_FACTOR * tolerances.jitter
    )


def evaluate_steps(case: Case, controller: TunedController) -> dict[str, object]:
    """Run the step test. An unsettled step counts as its whole hold in `settling_s`."""
    responses = [simulate_trial(case, controller, t) for t in case.loop.list_trials(NOISE_SEED)]
    summary = Run("", responses).summary
    names = "settling_s", "overshoot_pct", "unsettled", "steps", "faults"
    figures = {name: getattr(summary, name) for name in names}
    return figures | {"is_unstable": any(map(is_unstable, responses))}


def evaluate_tracking(case: Case, controller: TunedController) -> dict[str, object]:
    """Run the tracking trials. `tracking_error` is the geometric mean of their RMS errors."""
    errors = [
        compute_tracking_error(trial, simulate_trial(case, controller, trial))
        for trial in case.loop.list_tracking_trials(NOISE_SEED)
    ]
    return {"tracking_error": geometric_mean(errors), "tracking_errors": errors}


def evaluate_controller(case: Case, controller: TunedController) -> dict[str, object]:
    return evaluate_steps(case, controller) | evaluate_tracking(case, controller)
