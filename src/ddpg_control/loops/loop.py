"""A control loop: the interface between a controlled system and the commands and nodes.

Methods import their simulators when called, so that a node on a robot loads none of them.
"""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from ddpg_control.control.axis import Axis
from ddpg_control.control.controller import ControlKernel, Controller
from ddpg_control.control.gains_file import GAINS_FORMAT, read_gains
from ddpg_control.control.joint.variant import PlantVariant
from ddpg_control.control.pid import PidGains
from ddpg_control.control.response import StepResponse
from ddpg_control.control.robot_file import AnyRobot
from ddpg_control.control.values import Values
from ddpg_control.errors import InputError
from ddpg_control.policy.policy import SHIPPED_POLICY_DIRECTORY, Actor, Policy
from ddpg_control.schema import Schema, check_format, merge_nested
from ddpg_control.sim.plant import Trial

if TYPE_CHECKING:
    from ddpg_control.control.response import Responses
    from ddpg_control.policy.exploration import Experience
    from ddpg_control.sim.goal_task import GoalRules
    from ddpg_control.sim.task import Task
    from ddpg_control.sim.trial_batch import TrialBatch


class GainSpace(NamedTuple):
    """A classical controller, and the tuner's search range for each of its gains."""

    controller: Callable[[Any], Controller]
    schema: type[Schema]
    ranges: dict[str, tuple[float, float]]
    kd_shift: float = 1.0
    """`kd` is searched as `kd_shift` + kd, so that it can be 0."""
    fixed: Mapping[str, Any] = {}
    """Values that are not searched."""
    start: Mapping[str, float] = {}
    """Initial gains, if known. The search is then a local refinement, not a global search."""
    budget_factor: float = 1
    """Multiplies the evaluation budget of that refinement."""
    alternative_starts: Sequence[Mapping[str, float]] = ()
    """Alternatives to `start`. The refinement begins at the best one."""
    feedback_gains: Sequence[str] = ()
    """The gains whose upper limits are lowered if a search's result chatters."""
    detuning: Mapping[str, float] = {}
    """The factor on each gain for one step towards less overshoot and wider margins."""
    latency_s: float = 0.0
    """The controller is tuned to keep its tolerances with up to this much further delay."""

    def apply_latency(self, trials: Sequence[Trial]) -> list[Trial]:
        """Give `latency_s` to each of `trials` that must keep the tolerances."""
        return [trial.with_strict_latency(self.latency_s) for trial in trials]

    def decode_gains(self, log_gains: np.ndarray) -> dict[str, Values]:
        """The search is uniform in the logarithms."""
        pairs = zip(self.ranges, log_gains, strict=True)
        values = {name: float(np.exp(log)) - self.kd_shift * (name == "kd") for name, log in pairs}
        return {**self.fixed, **values}

    def create_controller(self, log_gains: np.ndarray) -> Controller:
        return self.controller(self.schema(**self.decode_gains(log_gains)))


class Loop:
    """A subclass provides a learning task, and optionally a step test and classical controllers."""

    name: str
    """The task's name in commands and in policy files."""
    period: float
    axis: Axis
    robot: AnyRobot | None = None
    variants: Sequence[PlantVariant] = ()
    """The plants that the robot file allows besides its rigid model."""
    is_guarded: ClassVar[bool] = False
    """True if it can drive hardware, through the guard. The others use the Gymnasium bridge."""
    idle_command: ClassVar[float] = 0.0
    """The command between two training rollouts. With NaN, the guard chooses it."""
    has_step_test: ClassVar[bool] = True
    is_model_approximate: bool = False
    """Whether a search must correct its `TrialBatch` by runs on the plant itself."""
    baseline_names: tuple[str, ...] = ()
    """The classical controllers that a policy is compared with."""
    classical_node: ClassVar[str]
    """The node that runs the classical controllers. It names the section of a gains file."""
    gains_schema: ClassVar[type[PidGains]]

    def get_simulated_robot(self) -> AnyRobot | None:
        """The robot file, with the limits that its simulation reaches."""
        return self.robot

    def describe_plant(self) -> list[str]:
        """Return sentences on what was measured of an MJCF."""
        return []

    def create_task(self, rules: "GoalRules") -> "Task":
        """Return the task on which the learner trains."""
        raise NotImplementedError

    def compute_recipe_settings(self, recipe: str) -> dict[str, Any]:
        """The settings of `default` or `model_free` that follow from the robot file."""
        return {}

    def create_residual_task(self, gains: Mapping[str, Any], reach: float) -> "Task":
        """The task of correcting `braking`, with these gains, by up to `reach` bands."""
        raise InputError(f"residual needs a braking curve, and task '{self.name}' has none")

    def extract_experiences(self, run: "Responses") -> list["Experience"]:
        """A residual policy's logged run on a `TrialBatch`, as one episode for each trial."""
        raise NotImplementedError

    def check_policy(self, policy: Policy, source: object) -> None:
        """Raise `InputError`, naming `source`, unless `policy` was trained for this loop."""
        policy.check_compatibility(self.name, self.robot, source)

    @property
    def shipped_policy_file(self) -> Path:
        """It exists only for some tasks."""
        return SHIPPED_POLICY_DIRECTORY / f"{self.name}.safetensors"

    def load_policy(self, path: Path | None = None) -> Policy:
        """Read `path` or the shipped policy. Raises `InputError` unless it is for this loop."""
        path = path or self.shipped_policy_file
        self.check_policy(policy := Policy.load(path), path)
        return policy

    def deploy_policy(self, policy: Policy) -> Controller:
        """Return `policy` as the nodes and `compare` run it."""
        return self.create_policy_controller(policy)

    def deploy_baseline(self, name: str, gains: PidGains) -> Controller:
        """Return the classical controller `name` as the nodes and `compare` run it.

        Raises:
            InputError: The tuner refused that controller.
        """
        if name == get_refused_baseline(gains):
            raise InputError(describe_refused_baseline(name))
        return self.create_baselines(gains)[name]

    def create_policy_controller(self, actor: Actor) -> Controller:
        """Wrap `actor` as a `Controller` for this loop's measurements and commands."""
        raise NotImplementedError

    def list_trials(self, seed: int = 0) -> Sequence[Trial]:
        """The step test, under the noise or the directions of `seed`."""
        raise NotImplementedError

    def list_tracking_trials(self, seed: int = 0) -> Sequence[Trial]:
        """Trials whose setpoint moves. A loop need not have any."""
        return ()

    def list_margin_trials(self, seed: int = 0) -> Sequence[Trial]:
        """The step test with more latency and gain, and on other plants. A loop may have none."""
        return ()

    def simulate_responses(
        self, controller: Controller, trials: Sequence[Trial]
    ) -> list[StepResponse]:
        """Run `controller` on each trial in simulation."""
        raise NotImplementedError

    def create_batch(self, trials: Sequence[Trial]) -> "TrialBatch | None":
        """The trials on a compiled model of the plant, if the loop has one."""
        return None

    def create_kernel(self, controller: Controller) -> ControlKernel | None:
        """`controller` as a `TrialBatch` runs it, or None if it has no compiled form."""
        return None

    def create_baselines(self, gains: Any) -> dict[str, Any]:
        """The classical controllers, by name. Each has `gains`, which may be set while it runs."""
        spaces = self.create_gain_spaces()
        return {
            name: spaces[name].controller(get_baseline_gains(name, gains))
            for name in self.baseline_names
        }

    def list_baselines(self, gains: PidGains) -> list[str]:
        """The names of the classical controllers for which `gains` may be used."""
        return [name for name in self.baseline_names if name != get_refused_baseline(gains)]

    def create_gain_spaces(self) -> dict[str, GainSpace]:
        """The tuner's search space for each classical controller, in the order of tuning."""
        raise NotImplementedError

    def join_gains(self, tuned: Mapping[str, Mapping[str, object]]) -> PidGains:
        """Return the gains file that holds the result of each gain space that was not refused."""
        others = {name: gains for name, gains in tuned.items() if name != "pid"}
        return self.gains_schema.parse({**tuned["pid"], **others}, "the tuned gains")

    def list_tuning_trials(self, seed: int, repeats: int = 1) -> Sequence[Trial]:
        """Return trials like the step test's, with seeds that no report uses."""
        raise NotImplementedError

    def get_default_gains(self) -> Any:
        """The gains without a gains file: a shipped tuning, or conservative ones for the robot."""
        raise NotImplementedError

    def migrate_gains(self, gains: dict[str, object], version: int) -> dict[str, object]:
        """Return the nested values of a gains file of format `version`, with explicit meanings."""
        return gains

    def merge_with_defaults(
        self, values: Mapping[str, Any], source: object = "gains"
    ) -> dict[str, Any]:
        """Return the default gains, overridden by `values`, whose names may be dotted.

        Raises:
            InputError: `values` has a `format` that this release cannot read.
        """
        gains = merge_nested({}, values)
        check_format(version := gains.pop("format", 1), GAINS_FORMAT, source)
        gains = self.migrate_gains(gains, int(version))
        return merge_nested(self.get_default_gains().model_dump(), gains)

    def load_gains(self, path: Path) -> Any:
        """Read a gains file. As in the node, a gain that it leaves out keeps its default."""
        values = read_gains(path, self.gains_schema, self.classical_node)
        return self.gains_schema.parse(self.merge_with_defaults(values, path), path)

    def compute_min_settling_times(self, trials: Sequence[Trial]) -> list[float] | None:
        """The time-optimal limit of each trial, if the loop can compute it directly."""
        return None

    def create_ros2_control_spaces(self) -> dict[str, GainSpace]:
        """The search spaces for ros2_control's `pid_controller`, by its anti-windup strategy."""
        raise InputError(
            f"pid_controller drives a joint, and this loop is '{self.name}'; give --robot a file "
            "with a 'joint' section"
        )

    def build_ros2_control_file(
        self, gains: Any, responses: Sequence[StepResponse]
    ) -> tuple[dict[str, Any], list[str]]:
        """The parameters for gains from those spaces, and notes on them and their step test."""
        raise NotImplementedError

    def get_video_env_id(self) -> str:
        """The id of a Gymnasium environment that renders this task."""
        raise InputError(
            f"task '{self.name}' has no video; watch it by launching with viewer:=true"
        )


def get_refused_baseline(gains: PidGains) -> str:
    """Return the name of the controller that the tuner refused, or "" if there is none."""
    return getattr(gains, "refused", "")


def describe_refused_baseline(name: str) -> str:
    return (
        f"The gains file has 'refused: {name}': no gains were found for that controller that "
        "settle on every plant that the robot file allows. Run another controller, or record the "
        "joint again with scenario:=excite."
    )


def get_baseline_gains(baseline: str, gains: PidGains) -> Any:
    """A gains file has the PID's gains at its top level, and each other baseline's by name."""
    return gains if baseline == "pid" else getattr(gains, baseline)
