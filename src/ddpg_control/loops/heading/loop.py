"""The heading loop: from a ground robot's heading error to its yaw rate."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ddpg_control.control.braking import Braking, BrakingGains, compute_initial_gains
from ddpg_control.control.controller import ControlKernel, Controller
from ddpg_control.control.gains import (
    Gains,
    compute_safe_gains,
    resolve_braking_form,
    select_default_gains,
)
from ddpg_control.control.pid import Pid, PidGains
from ddpg_control.control.robot import Robot
from ddpg_control.errors import InputError
from ddpg_control.loops.axis_loop import AxisLoop
from ddpg_control.loops.heading.kernels import create_heading_kernel
from ddpg_control.loops.heading.paths import create_tracking_trials
from ddpg_control.loops.heading.trials import (
    create_heading_axis,
    create_step_trials,
    create_tuning_trials,
)
from ddpg_control.loops.loop import GainSpace
from ddpg_control.models.model import InitialCondition, Model
from ddpg_control.models.turning import convert_to_dynamics, create_turning_model
from ddpg_control.policy.history import AxisScales
from ddpg_control.policy.history_controller import HistoryController
from ddpg_control.policy.observation import PolicyController, compute_observation_size
from ddpg_control.policy.policy import PLAN_SIZE, Actor, Policy
from ddpg_control.sim.axis_environment import AxisEnvironment
from ddpg_control.sim.ground_robot import (
    create_plant,
    describe_measured,
    get_measured_robot,
    identify_turning,
    turning_model,
)
from ddpg_control.sim.plant import GroundPlant, Trial, draw_latency_fraction

if TYPE_CHECKING:
    from ddpg_control.control.response import Responses
    from ddpg_control.policy.exploration import Experience
    from ddpg_control.sim.goal_task import GoalRules
    from ddpg_control.sim.task import Task


class HeadingLoop(AxisLoop):
    name = Robot.task
    is_guarded = True
    baseline_names = ("pid", "braking")
    classical_node, gains_schema = "pid", Gains
    robot: Robot

    def __init__(self, robot: Robot) -> None:
        self.robot, self.period, self.axis = robot, robot.period, create_heading_axis(robot)
        self.feedback, self.noise_std = robot.feedback, robot.noise
        self.max_reference_rate = robot.achievable_rate
        self.is_model_approximate = bool(robot.mjcf)

    def describe_plant(self) -> list[str]:
        return describe_measured(self.robot)

    @cached_property
    def plant(self) -> GroundPlant:
        return create_plant(self.robot)

    def get_simulated_robot(self) -> Robot:
        return get_measured_robot(self.robot)

    def get_default_gains(self) -> Gains:
        return select_default_gains(self.robot)

    def migrate_gains(self, gains: dict[str, object], version: int) -> dict[str, object]:
        return resolve_braking_form(gains, version, self.robot)

    def create_task(self, rules: "GoalRules") -> "Task":
        from ddpg_control.loops.heading.task import create_heading_task

        return create_heading_task(self.robot)

    def compute_recipe_settings(self, recipe: str) -> dict[str, Any]:
        from ddpg_control.loops.heading.design import compute_horizon_s

        # A change of the stopping point affects the reward only at the end of the stop.
        factor = 1 if recipe == "model_free" else 2
        discount_horizon_s = compute_horizon_s(get_measured_robot(self.robot)) * factor
        return {"gamma": round(math.exp(-self.period / discount_horizon_s), 4)}

    def create_residual_task(self, gains: Mapping[str, Any], reach: float) -> "Task":
        from ddpg_control.loops.heading.residual import create_heading_residual_task

        braking = BrakingGains.parse(dict(gains), "residual.gains")
        if not braking.predict:
            raise InputError("residual needs braking gains that predict; tune them with tune-pid")
        return create_heading_residual_task(self.robot, braking, reach)

    def extract_experiences(self, run: "Responses") -> list["Experience"]:
        from ddpg_control.loops.heading.residual import convert_to_experiences

        return convert_to_experiences(self.robot, run)

    def check_policy(self, policy: Policy, source: object) -> None:
        super().check_policy(policy, source)
        size = compute_observation_size(self.robot) + PLAN_SIZE * bool(policy.planner)
        if policy.observation_size != size and not policy.spec.history:
            raise InputError(
                f"{source}: trained for an observation of {policy.observation_size} numbers, "
                f"not {size}"
            )

    def create_policy_controller(self, actor: Actor) -> Controller:
        if isinstance(actor, Policy) and actor.spec.history:
            return HistoryController(actor)
        return PolicyController(actor)

    def list_trials(self, seed: int = 0) -> Sequence[Trial]:
        return create_step_trials(self.robot, seed)

    def list_tracking_trials(self, seed: int = 0) -> Sequence[Trial]:
        return create_tracking_trials(self.robot, seed)

    def list_tuning_trials(self, seed: int, repeats: int = 1) -> Sequence[Trial]:
        return create_tuning_trials(self.robot, seed, repeats)

    @cached_property
    def model(self) -> Model:  # type: ignore[override]
        fit = turning_model(self.robot)
        model = create_turning_model(fit.get_turning(), fit.wheels, self.period)
        return replace(model, residual=self.residual)

    def compute_scales(self) -> AxisScales:
        fit, robot = turning_model(self.robot), get_measured_robot(self.robot)
        model = convert_to_dynamics(fit.get_turning(), 0.0)
        max_accel = min(robot.achievable_accel, robot.max_command / model.inertia)
        limits = robot.max_command, robot.max_change, robot.achievable_rate, max_accel
        delay_s = fit.delay_s + fit.uncertainty.delay_s + self.period / 2
        return AxisScales(model, *limits, delay_s, model.inertia / (3 * delay_s))

    def start_trial(self, trial: Trial) -> InitialCondition:
        condition, wheels = trial.condition, turning_model(self.robot).wheels
        return self.model.start_at_rest()._replace(
            parameters=(*identify_turning(self.robot, condition), *wheels),
            inputs=(condition.speed, condition.mismatch),
        )

    def randomize_trials(
        self, trials: Sequence[Trial], rng: np.random.Generator
    ) -> list[InitialCondition] | None:
        if not any(trial.condition.latency_s for trial in trials):
            return None
        return [
            self.start_trial(
                trial.with_strict_latency(draw_latency_fraction(rng) * trial.condition.latency_s)
            )
            for trial in trials
        ]

    def needs_plant(self, trial: Trial) -> bool:
        return not self.robot.model

    def create_environment(
        self, trial: Trial, kernel: ControlKernel | None = None
    ) -> AxisEnvironment:
        return AxisEnvironment(self.plant, self.feedback, trial)

    def create_kernel(self, controller: Controller) -> ControlKernel | None:
        return create_heading_kernel(controller) or super().create_kernel(controller)

    def create_baselines(self, gains: Any) -> dict[str, Any]:
        return {"pid": Pid(gains, self.robot), "braking": Braking(gains.braking, self.robot)}

    def create_gain_spaces(self) -> dict[str, GainSpace]:
        model, robot = turning_model(self.robot), get_measured_robot(self.robot)
        start = compute_initial_gains(self.robot, model, self.axis.tolerances)
        factors = {"k": 8, "accel": 1.25, "lead_s": 10, "aim": 5, "caution": 5, "blend": 20}
        braking = {
            name: (getattr(start, name) / factor, getattr(start, name) * factor)
            for name, factor in factors.items()
        }
        if model.dead_band:
            braking["pulse"] = (0.05, 1.0)
        lag, gain = robot.response_s, robot.model.gain if robot.model else 1.0
        pid = {
            "kp": (compute_safe_gains(robot).kp / 3, 4 / lag / gain),
            "ki": (1e-3 / lag**2, 3 / lag**2),
            "kd": (0.5, 10.0),
            "filter_s": (lag / 100, 10 * lag),
            "i_limit": (1e-3 * robot.max_yaw_rate, robot.max_yaw_rate),
        }
        create_braking, initial = partial(Braking, robot=self.robot), dict(start)
        feedforward = {"kf": round(1 / model.gain, 4)}
        return {
            "braking": GainSpace(
                create_braking,
                BrakingGains,
                braking,
                fixed=initial,
                start=initial,
                latency_s=start.latency_s,
            ),
            "pid": GainSpace(partial(Pid, limits=robot), PidGains, pid, fixed=feedforward),
        }
