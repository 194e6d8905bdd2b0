"""A trained policy: its file, and inference in numpy."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Protocol, Self

import numpy as np
from pydantic import Field

from ddpg_control.control.braking import BrakingGains, create_heading_planner
from ddpg_control.control.controller import Measurement
from ddpg_control.control.joint.planner import PlannerGains
from ddpg_control.control.planner import PLAN_SIZE, Plan, Planner, compensate_dead_band
from ddpg_control.control.robot import Robot
from ddpg_control.control.robot_file import AnyRobot
from ddpg_control.errors import InputError
from ddpg_control.files import PARAMS_DIRECTORY, read_bytes, write_atomic
from ddpg_control.models.history import HISTORY_SIZE
from ddpg_control.models.network import Layers, evaluate_layers
from ddpg_control.policy import archive
from ddpg_control.policy.history import HistorySpec
from ddpg_control.schema import Schema

FORMAT = 3
"""Format 2 has no `history` in its header, and format 1 no `braking` or `methods` either."""
MAX_POLICY_BYTES = 64 * 2**20
SHIPPED_POLICY_DIRECTORY = PARAMS_DIRECTORY / "policies"
"""Holds `TASK.safetensors` for each task that has a shipped policy."""

type Observation = np.ndarray | Mapping[str, np.ndarray]


def flatten_observation(observation: Observation, keys: Sequence[str]) -> np.ndarray:
    """A Gymnasium observation as one vector; a dictionary's parts go in the order of `keys`."""
    if keys and isinstance(observation, Mapping):
        return np.concatenate([observation[key] for key in keys], axis=None, dtype=np.float32)
    return np.asarray(observation, np.float32).ravel()


class PolicySpec(Schema):
    """What a policy was trained for, so that a node can reject an incompatible one."""

    task: str
    keys: tuple[str, ...] = Field((), description="Order of a dictionary observation's parts")
    period: float | None = Field(None, description="Control period, s, where the task has one")
    robot: AnyRobot | None = Field(None, description="The robot file that it was trained with")
    activation: Literal["relu", "tanh"] = "relu"
    subgoal_steps: int = Field(0, ge=0, description="Steps between two subgoals")
    braking: BrakingGains | PlannerGains | None = Field(
        None, description="Of the curve that the actor corrects"
    )
    history: HistorySpec | None = Field(None, description="Of an actor with full authority")
    methods: tuple[str, ...] = Field((), description="What its training added to plain DDPG")

    def planner(self) -> Planner | None:
        """Create the planner of a heading policy that observes a `Plan`; otherwise return None."""
        if isinstance(self.braking, BrakingGains) and isinstance(self.robot, Robot):
            return create_heading_planner(self.braking, self.robot)
        return None


@dataclass(frozen=True)
class Actuation:
    """action = clip(observation @ carry + center + scale * u, low, high), with u in [-1, 1].

    `carry` makes an action relative: to the last command, or to the gripper's position.
    """

    carry: np.ndarray
    center: np.ndarray
    scale: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def denormalize_action(self, observation: np.ndarray, normalized: np.ndarray) -> np.ndarray:
        action = observation.dot(self.carry) + self.center + self.scale * normalized
        return np.minimum(np.maximum(action, self.low), self.high)

    def normalize_action(self, observation: np.ndarray, action: np.ndarray) -> np.ndarray:
        return (action - observation.dot(self.carry) - self.center) / self.scale


class ResidualActuation(Actuation):
    """The action moves the braking curve's stopping point by up to `scale` settling bands.

    action = compensate_dead_band(command + scale * command_sensitivity * u), from the `Plan`.
    """

    def denormalize_action(self, observation: np.ndarray, normalized: np.ndarray) -> np.ndarray:
        plan = Plan(*observation[-PLAN_SIZE:].tolist())
        command = plan.command + (self.scale * plan.command_sensitivity * normalized).item()
        action = compensate_dead_band(command, plan)
        return np.minimum(np.maximum(np.float32(action), self.low), self.high)

    def normalize_action(self, observation: np.ndarray, action: np.ndarray) -> np.ndarray:
        """Where the inverse is not unique, as in the dead band, return one solution."""
        plan: Any = Plan(*np.moveaxis(observation[..., -PLAN_SIZE:, None], -2, 0))
        pulse_command = np.sign(action) * np.clip(
            np.sign(action) * plan.command, plan.pulse_threshold, plan.dead_band_edge
        )
        idle_command = np.clip(plan.command, -plan.pulse_threshold, plan.pulse_threshold)
        command = np.where(abs(action) < 0.999 * plan.dead_band_edge, idle_command, pulse_command)
        command = np.where(abs(action) > 1.001 * plan.dead_band_edge, action, command)
        max_correction = np.where(
            plan.command_sensitivity > 0, self.scale * plan.command_sensitivity, np.inf
        )
        return np.clip((command - plan.command) / max_correction, -1, 1)


@dataclass(frozen=True)
class Level:
    """An actor. The first layer is the input normaliser; it and the last one end in tanh."""

    layers: Layers
    activation: str
    actuation: Actuation

    def compute_normalized_action(self, observation: np.ndarray) -> np.ndarray:
        return evaluate_layers(self.layers, self.activation, observation)

    def act(self, observation: np.ndarray) -> np.ndarray:
        return self.actuation.denormalize_action(
            observation, self.compute_normalized_action(observation)
        )


class Actor(Protocol):
    """Maps observations to actions: a `Policy`, or an `Explorer` of one."""

    spec: PolicySpec
    observation_size: int

    def reset(self) -> None: ...

    def act(self, observation: np.ndarray) -> np.ndarray: ...


class Policy:
    """One actor, or two where the first sets subgoals in place of the observation's goal."""

    def __init__(self, spec: PolicySpec, levels: Sequence[Level]) -> None:
        self.spec, self.levels = spec, levels
        self.observation_size = len(levels[0].layers[0][0])
        self.planner = spec.planner()
        self.reset()

    def reset(self) -> None:
        """Call at the start of each episode."""
        self.subgoal = np.zeros(0, np.float32)
        self.age = 0
        if self.planner:
            self.planner.reset()

    def act(self, observation: Observation) -> np.ndarray:
        """The task's action for the task's observation.

        A robot's observation may come with or without a `Plan` at its end. If a required plan is
        missing, the policy runs its own planner, and must then be called once in each period.

        Raises:
            InputError: `observation` has the wrong size.
        """
        flat = flatten_observation(observation, self.spec.keys)
        if self.planner and len(flat) == self.observation_size - PLAN_SIZE:
            plan = self.planner(Measurement(*flat[:3].tolist()))
            flat = np.append(flat, np.array(plan, flat.dtype))
        elif (
            self.spec.robot and not self.planner and len(flat) == self.observation_size + PLAN_SIZE
        ):
            flat = flat[:-PLAN_SIZE]
        return self.evaluate_levels(flat, Level.act)

    def evaluate_levels(
        self, observation: np.ndarray, act: Callable[[Level, np.ndarray], np.ndarray]
    ) -> np.ndarray:
        """Return the action for a flat `observation`, applying `act` to each level in turn."""
        if len(observation) != self.observation_size:
            raise InputError(
                f"this {self.spec.task} policy takes {self.observation_size} numbers, "
                f"and the observation has {len(observation)}"
            )
        if self.spec.subgoal_steps:
            if self.age % self.spec.subgoal_steps == 0:
                self.subgoal = act(self.levels[0], observation)
            self.age += 1
            observation = np.concatenate([observation[: -len(self.subgoal)], self.subgoal])
        return act(self.levels[-1], observation)

    def check_compatibility(self, task: str, robot: AnyRobot | None, source: object) -> None:
        """Raise `InputError` unless the policy was trained for this `task`, period and `robot`."""
        if self.spec.task != task:
            raise InputError(f"{source}: trained for task '{self.spec.task}', not '{task}'")
        if robot is None or (trained_robot := self.spec.robot) is None:
            return
        if trained_robot.period != robot.period:
            raise InputError(
                f"{source}: trained for a period of {trained_robot.period} s, not {robot.period} s"
            )
        if trained_robot.fingerprint != robot.fingerprint:
            differences = ", ".join(robot.list_differences(trained_robot)[:5])
            raise InputError(
                f"{source}: trained for another robot: {differences}; "
                "restore the robot file, or train a policy with this one"
            )
        if len({trained_robot.mjcf_digest, robot.mjcf_digest} - {None}) > 1:
            raise InputError(
                f"{source}: trained on another MJCF than that of '{robot.name}', or before it "
                "was changed; train one with this robot file"
            )

    def to_bytes(self) -> bytes:
        arrays: dict[str, np.ndarray] = {}
        for i, level in enumerate(self.levels):
            arrays |= {f"{i}.{name}": value for name, value in asdict(level.actuation).items()}
            for j, (weight, bias) in enumerate(level.layers):
                arrays |= {f"{i}.weight.{j}": weight, f"{i}.bias.{j}": bias}
        header: dict[str, Any] = self.spec.model_dump(mode="json")
        if self.spec.robot and self.spec.robot.mjcf:  # Do not leak the directory's path.
            header["robot"]["mjcf"]["file"] = self.spec.robot.mjcf.file.name
        if self.spec.robot:
            header["robot"].pop("learned_model", None)
        return archive.pack_archive("policy", FORMAT, header, arrays)

    @classmethod
    def from_bytes(cls, data: bytes, source: object) -> Self:
        header, arrays = archive.unpack_archive(data, "policy", FORMAT, source)
        spec = PolicySpec.parse(header, source)
        try:
            levels, actuation_class = [], ResidualActuation if spec.braking else Actuation
            for i in range(2 if spec.subgoal_steps else 1):
                layer_count = sum(name.startswith(f"{i}.weight.") for name in arrays)
                layers = [
                    (arrays[f"{i}.weight.{j}"], arrays[f"{i}.bias.{j}"]) for j in range(layer_count)
                ]
                actuation = actuation_class(
                    *(arrays[f"{i}.{name}"] for name in Actuation.__match_args__)
                )
                levels.append(Level(layers, spec.activation, actuation))
            policy = cls(spec, levels)
            policy.act(np.zeros(HISTORY_SIZE if spec.history else policy.observation_size))
        except (KeyError, IndexError, TypeError, ValueError) as error:
            raise InputError(f"{source}: corrupt policy: its layer sizes do not match") from error
        policy.reset()
        return policy

    def save(self, path: Path) -> None:
        write_atomic(path, self.to_bytes())

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        return cls.from_bytes(read_bytes(Path(path), MAX_POLICY_BYTES), path)
