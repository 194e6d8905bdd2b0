"""The loop of one joint or wheel: from its position or velocity to an effort or a velocity."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ddpg_control.control.controller import ControlKernel, Controller
from ddpg_control.control.feedback import Feedback
from ddpg_control.control.joint import classical, ros2_control
from ddpg_control.control.joint.braking import JointBraking
from ddpg_control.control.joint.classical import JointController
from ddpg_control.control.joint.envelope import create_joint_feedback
from ddpg_control.control.joint.gains import (
    JointGains,
    compute_default_gains,
)
from ddpg_control.control.joint.planner import PlannerGains
from ddpg_control.control.joint.robot import JointRobot
from ddpg_control.control.joint.setup import JointSetup
from ddpg_control.control.response import StepResponse
from ddpg_control.errors import InputError
from ddpg_control.files import SIM_MODELS_DIRECTORY
from ddpg_control.loops.axis_loop import AxisLoop
from ddpg_control.loops.joint.kernels import create_joint_kernel
from ddpg_control.loops.joint.margins import (
    draw_search_plants,
    list_margin_trials,
    list_tuning_trials,
)
from ddpg_control.loops.joint.policy import OBSERVATION_SIZE, JointPolicyController
from ddpg_control.loops.joint.spaces import (
    build_pid_space,
    build_planner_space,
    build_ros2_control_spaces,
)
from ddpg_control.loops.joint.trials import (
    compute_horizon,
    create_joint_axis,
    list_step_trials,
    list_tracking_trials,
)
from ddpg_control.loops.loop import GainSpace
from ddpg_control.models.compliant import create_joint_model
from ddpg_control.models.model import InitialCondition, Model
from ddpg_control.policy.history import AxisScales
from ddpg_control.policy.history_controller import HistoryController
from ddpg_control.policy.policy import Actor, Policy
from ddpg_control.sim.axis_environment import AxisEnvironment
from ddpg_control.sim.joint.environment import adapt_to_step_test, create_joint_environment
from ddpg_control.sim.joint.plant import FittedJoint, start_joint
from ddpg_control.sim.joint.variants import draw_plant
from ddpg_control.sim.plant import Condition, Plant, Trial

if TYPE_CHECKING:
    from ddpg_control.control.response import Responses
    from ddpg_control.policy.exploration import Experience
    from ddpg_control.sim.goal_task import GoalRules
    from ddpg_control.sim.task import Task

EXAMPLE = SIM_MODELS_DIRECTORY / "elbow.yaml"
"""The joint that is meant when no robot file is given."""


class JointLoop(AxisLoop):
    name = JointRobot.task
    is_guarded = True
    idle_command = math.nan  # Zero effort would drop an arm.
    baseline_names = ("pid", "braking")
    classical_node, gains_schema = "pid", JointGains
    robot: JointRobot

    def __init__(self, robot: JointRobot) -> None:
        """An MJCF is loaded here, since the controllers and the guard need its dynamics."""
        measured, self.variants = None, robot.model.variants if robot.model else ()
        if robot.mjcf:
            from ddpg_control.sim.joint.mjcf import measure_dynamics
            from ddpg_control.sim.joint.mjcf_variants import measure_variants

            measured = measure_dynamics(robot)
            self.variants = measure_variants(robot, measured.inertia)
        self.robot, self.period = robot, robot.period
        self.setup = JointSetup.from_robot(robot, measured, self.variants)
        self.axis = create_joint_axis(robot, self.setup)
        self.feedback, self.noise_std = create_joint_feedback(self.setup), self.setup.noise_std
        setup = self.setup
        self.setpoint_range, self.max_reference_rate = (
            (setup.min_position, setup.max_position),
            setup.max_steady_speed,
        )
        if setup.controls_velocity:
            self.setpoint_range = -setup.max_velocity, setup.max_velocity
            max_accel = setup.max_command / setup.model.inertia
            self.max_reference_rate = min(max_accel, setup.model.accel_limit)

    def describe_plant(self) -> list[str]:
        if not self.robot.mjcf:
            return []
        from ddpg_control.sim.joint.mechanism import describe_mechanism

        return [describe_mechanism(self.robot.mjcf, self.robot.joint.unit)]

    @cached_property
    def plant(self) -> Plant:
        if self.robot.mjcf:
            from ddpg_control.sim.joint.mjcf import MjcfJoint

            return MjcfJoint(self.robot, self.setup)
        self.require_model()
        return FittedJoint(self.setup, self.variants, self.residual)

    @cached_property
    def model(self) -> Model:  # type: ignore[override]
        self.require_model()
        setup, drivetrain = draw_plant(self.setup, self.variants, Condition())
        model = create_joint_model(setup.model, drivetrain, self.period)
        return replace(model, residual=self.residual)

    def compute_scales(self) -> AxisScales:
        setup, model = self.setup, self.setup.model
        max_accel = min(setup.max_command / model.inertia, model.accel_limit)
        limits = setup.max_command, math.inf, setup.max_steady_speed, max_accel
        return AxisScales(model, *limits, setup.total_delay_s, setup.damping)

    def require_model(self) -> None:
        if not (self.robot.model or self.robot.mjcf):
            raise InputError(
                f"robot '{self.robot.name}' has only limits, so it cannot be simulated; add 'mjcf' "
                "to its file, or fit a 'model' to a recording with 'ddpg-control identify'"
            )

    def get_default_gains(self) -> JointGains:
        return compute_default_gains(self.setup, bool(self.robot.model or self.robot.mjcf))

    def compute_min_settling_times(self, trials: Sequence[Trial]) -> list[float]:
        from ddpg_control.loops.joint.limit import compute_min_settling_time

        return [
            compute_min_settling_time(self.setup, self.axis.tolerances, trial) for trial in trials
        ]

    def list_trials(self, seed: int = 0) -> Sequence[Trial]:
        return list_step_trials(self.setup, seed)

    def list_tuning_trials(self, seed: int, repeats: int = 1) -> Sequence[Trial]:
        self.require_model()
        return list_tuning_trials(self.setup, seed, repeats)

    def list_margin_trials(self, seed: int = 0) -> Sequence[Trial]:
        """They include the step test. MuJoCo is slow, so an MJCF adds at most a third of it."""
        unperturbed = self.list_trials(seed + (1 << 47))
        if self.robot.mjcf:
            unperturbed = unperturbed[(seed >> 48) % 3 :: 3] if self.variants else ()
        return [*list_margin_trials(self.setup, seed), *unperturbed]

    def get_feedback(self, kernel: ControlKernel | None = None) -> Feedback:
        return create_joint_feedback(adapt_to_step_test(self._get_setup(kernel)))

    def _get_setup(self, kernel: ControlKernel | None) -> JointSetup:
        """The setup of ros2_control's controller has no limits, since no guard runs with it."""
        return kernel.setup if kernel and isinstance(kernel.setup, JointSetup) else self.setup

    def start_trial(self, trial: Trial) -> InitialCondition:
        return start_joint(self.setup, self.variants, trial.condition)

    def randomize_trials(
        self, trials: Sequence[Trial], rng: np.random.Generator
    ) -> list[InitialCondition]:
        return draw_search_plants(self.setup, self.variants, trials, rng)

    def needs_plant(self, trial: Trial) -> bool:
        """An MJCF cannot be perturbed, so its margin trials run on its variants."""
        return bool(self.robot.mjcf) and not trial.condition.plant_seed

    def create_environment(
        self, trial: Trial, kernel: ControlKernel | None = None
    ) -> AxisEnvironment:
        plant = self.plant
        if trial.condition.plant_seed:
            plant = FittedJoint(self.setup, self.variants, self.residual)
        return create_joint_environment(plant, self._get_setup(kernel), trial)

    def list_tracking_trials(self, seed: int = 0) -> Sequence[Trial]:
        return list_tracking_trials(self.setup, seed)

    def create_task(self, rules: "GoalRules") -> "Task":
        from ddpg_control.loops.joint.task import create_joint_task

        return create_joint_task(self)

    def create_residual_task(self, gains: Mapping[str, Any], reach: float) -> "Task":
        from ddpg_control.loops.joint.task import create_joint_task

        return create_joint_task(self, PlannerGains.parse(dict(gains), "residual.gains"), reach)

    def compute_recipe_settings(self, recipe: str) -> dict[str, Any]:
        return {"gamma": round(math.exp(-self.period / compute_horizon(self.setup)), 3)}

    def extract_experiences(self, run: "Responses") -> list["Experience"]:
        from ddpg_control.loops.joint.task import extract_experiences

        return extract_experiences(run)

    def check_policy(self, policy: Policy, source: object) -> None:
        super().check_policy(policy, source)
        if policy.observation_size != OBSERVATION_SIZE and not policy.spec.history:
            raise InputError(f"{source}: its observation is not a joint's")

    def create_policy_controller(self, actor: Actor) -> Controller:
        if isinstance(actor, Policy) and actor.spec.history:
            return HistoryController(actor)
        return JointPolicyController(actor, self.setup)

    def create_kernel(self, controller: Controller) -> ControlKernel | None:
        kernel = create_joint_kernel(controller) or super().create_kernel(controller)
        return kernel and kernel._replace(setup=adapt_to_step_test(self._get_setup(kernel)))

    def create_gain_spaces(self) -> dict[str, GainSpace]:
        return {"braking": build_planner_space(self.setup), "pid": build_pid_space(self.setup)}

    def create_baselines(self, gains: JointGains) -> dict[str, Controller]:
        has_model = bool(self.robot.model or self.robot.mjcf)
        return {
            "pid": JointController(
                gains, self.setup, classical.compute_pid_command, classical.PID_GAINS
            ),
            "braking": JointBraking(gains.braking, self.setup, has_model),
        }

    def join_gains(self, tuned: Mapping[str, Mapping[str, object]]) -> JointGains:
        values = {**tuned.get("pid", {"refused": "pid"})}
        if "braking" in tuned:
            values["braking"] = {"predict": True, "planner": tuned["braking"]}
        else:
            values["refused"] = "braking"
        return JointGains.parse(self.merge_with_defaults(values), "tuning")

    def create_ros2_control_spaces(self) -> dict[str, GainSpace]:
        if abs(1 / self.period - round(1 / self.period)) > 0.01 / self.period:
            raise InputError(
                f"ros2_control runs at a whole number of hertz, and a period of {self.period:g} s "
                "is none; change the robot file's period"
            )
        return build_ros2_control_spaces(self.setup, self.axis.tolerances.jitter)

    def build_ros2_control_file(
        self, gains: Any, responses: Sequence[StepResponse]
    ) -> tuple[dict[str, Any], list[str]]:
        setup, joint, rate = self.setup, self.robot.joint, round(1 / self.period)
        notes = [f"The controller manager's update_rate must be {rate} Hz or a multiple of it."]
        fastest = max(abs(np.diff(each.value)).max() for each in responses) / self.period
        if fastest > joint.max_velocity and not setup.controls_velocity:
            notes.append(
                f"It keeps no speed limit: the largest step reaches {fastest:.3g} {joint.unit}/s, "
                f"and max_velocity is {joint.max_velocity:g}. Send it smaller steps, or a ramp."
            )
        if setup.is_loaded:
            notes.append(
                "Its integral alone carries the load, so the joint sags when it is first activated."
            )
        return ros2_control.build_parameters(self.robot, setup, gains), notes
