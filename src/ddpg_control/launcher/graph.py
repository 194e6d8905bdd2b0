"""Converts launch arguments to node specifications. It needs no ROS, and starts nothing."""

import json
from dataclasses import dataclass
from enum import Enum
from types import ModuleType
from typing import Any

from ddpg_control.control.robot_file import AnyRobot, load_robot, require_good_fit
from ddpg_control.control.servo.controller import DIRECT, FEEDFORWARD, POLICY
from ddpg_control.errors import InputError
from ddpg_control.launcher import (
    bridge_graph,
    heading_graph,
    joint_graph,
    servo_graph,
    settings,
    topics,
)
from ddpg_control.launcher.arguments import AnyArguments, ControlArguments, TrainArguments
from ddpg_control.launcher.params_file import read_params
from ddpg_control.learning.config import resolve_config
from ddpg_control.learning.runs.run_directory import RunRecord
from ddpg_control.learning.settings import RunConfig
from ddpg_control.loops.catalogue import DEFAULT_TASK, SERVO_TASK, find_loop
from ddpg_control.loops.loop import Loop, describe_refused_baseline
from ddpg_control.policy.policy import Policy
from ddpg_control.schema import Schema, flatten_keys

NodeParams = dict[str, dict[str, Any]]
"""For each node to start, the parameters that follow from the launch arguments."""
GUARDED_GRAPHS: dict[str, ModuleType] = {
    "heading": heading_graph,
    "joint": joint_graph,
    SERVO_TASK: servo_graph,
}
"""For each task that runs through the guard, the module with its part of the graph."""
FALLBACK_NODES = {"policy": "pid", "servo_policy": "servo_controller"}


class OnExit(Enum):
    END = "end the run, with the node's exit status"
    RESTART = "start the node again"
    CONTINUE = "continue without the node"


@dataclass(frozen=True)
class NodeSpec:
    name: str
    module: str
    """Run as `python -m MODULE --ros-args ...`."""
    namespace: str
    parameters: dict[str, Any]
    """Under dotted names: bool, int, float, str, or a list that is not empty."""
    remappings: dict[str, str]
    on_exit: OnExit


def build_node_specs(arguments: AnyArguments) -> list[NodeSpec]:
    """Return the nodes of a launch.

    Raises:
        InputError: An argument, a parameter or a file is invalid.
    """
    robot = load_robot(arguments.robot) if arguments.robot else None
    task = robot.task if robot and arguments.task != SERVO_TASK else arguments.task
    return {SERVO_TASK: _build_servo_specs}.get(task, _build_loop_specs)(arguments, robot)


def _build_loop_specs(arguments: AnyArguments, robot: AnyRobot | None) -> list[NodeSpec]:
    loop = find_loop(_get_task(arguments), robot)
    arguments = arguments.model_copy(update={"task": loop.name})
    if isinstance(arguments, ControlArguments):
        if arguments.policy in (DIRECT, FEEDFORWARD):
            raise InputError(f"policy:={arguments.policy} needs a robot file with a 'joints' list")
        arguments = arguments.model_copy(update={"policy": arguments.policy or POLICY})
    _reject_foreign_arguments(arguments)
    nodes = _build_guarded(arguments, loop) if loop.is_guarded else _build_bridged(arguments, loop)
    params = _read_params(arguments, nodes, loop.gains_schema if "pid" in nodes else None)
    if refused := params.get("pid", {}).get("refused"):
        _avoid_refused_baseline(nodes, refused)
    if isinstance(arguments, TrainArguments):
        nodes["trainer"]["overrides"], config = _extract_overrides(
            arguments, loop, params["trainer"]
        )
        if "arm_sim" in nodes:
            nodes["arm_sim"]["training"] = bridge_graph.encode_training_config(
                config, loop, arguments.viewer
            )
    # A real robot may turn far faster than its MJCF, so its default gains use the file's limits.
    robot = (loop.get_simulated_robot() if arguments.sim else loop.robot) or load_robot()
    return _create_specs(arguments, nodes, params, robot)


def _avoid_refused_baseline(nodes: NodeParams, refused: str) -> None:
    """Make the braking curve the policy's fallback if the tuner refused the PID."""
    if nodes["guard"]["controller"] == refused:
        raise InputError(describe_refused_baseline(refused))
    if refused == "pid":
        nodes["guard"]["fallback"] = nodes["pid"]["law"] = "braking"


def _build_servo_specs(arguments: AnyArguments, robot: AnyRobot | None) -> list[NodeSpec]:
    arguments, robot, file = servo_graph.resolve_arguments(arguments, robot)
    _reject_foreign_arguments(arguments)
    nodes = servo_graph.build_nodes(arguments, robot, file)
    nodes |= _build_recorder(arguments, servo_graph.RECORDED_TYPES)
    return _create_specs(arguments, nodes, _read_params(arguments, nodes, None), robot)


def _get_namespace(arguments: AnyArguments) -> str:
    return "/" + (arguments.namespace or ("sim" if arguments.sim else "")).lstrip("/")


def _read_params(
    arguments: AnyArguments, nodes: NodeParams, gains: type[Schema] | None
) -> NodeParams:
    if file := arguments.params_file:
        return read_params(file, nodes, _get_namespace(arguments), arguments.sim, gains)
    return {name: {} for name in nodes}


def _create_specs(
    arguments: AnyArguments, nodes: NodeParams, params: NodeParams, robot: AnyRobot
) -> list[NodeSpec]:
    """Merge each node's launch values from `nodes` with its `params` from the user's file."""
    file, namespace = arguments.params_file, _get_namespace(arguments)
    shared: dict[str, Any] = {
        "robot": arguments.robot,
        "lockstep": arguments.lockstep,
        "peers": list(nodes),
        "task": arguments.task,
    }
    if arguments.sim or arguments.use_sim_time is not None:
        shared["use_sim_time"] = arguments.use_sim_time is True and not arguments.sim
    remappings = {name: topic for name, topic in arguments.remappings.items() if name != topic}
    specs: list[NodeSpec] = []
    for name, launch_values in nodes.items():
        if name == "watchdog":  # It uses the timeout of the guard, which directly precedes it.
            launch_values["stale_s"] = specs[-1].parameters["stale_s"]
        source = f"{file}: {name}" if file else name
        for parameter in filter(settings.SETTINGS[name].is_injected, params[name]):
            raise InputError(f"{source}: '{parameter}' follows from the launch arguments")
        node_settings = settings.resolve_settings(
            name, params[name] | shared | launch_values, robot, source
        )
        values = flatten_keys(node_settings.model_dump(mode="json", exclude_none=True))
        module, on_exit = f"ddpg_control.nodes.{name}", _get_exit_action(name, nodes)
        specs.append(NodeSpec(name, module, namespace, values, remappings, on_exit))
    return specs


def _get_task(arguments: AnyArguments) -> str | None:
    """The requested task, if any. A resumed run keeps its own unless another is given."""
    if arguments.task != DEFAULT_TASK:
        return resolve_config(arguments.task).task
    if isinstance(arguments, TrainArguments) and arguments.resume and arguments.out:
        return RunRecord.load(arguments.out).settings.task
    return None


def _get_exit_action(name: str, nodes: NodeParams) -> OnExit:
    if name == "guard":
        return OnExit.RESTART
    if name == "recorder" or FALLBACK_NODES.get(name) in nodes:
        return OnExit.CONTINUE
    return OnExit.END


def _extract_overrides(
    arguments: TrainArguments, loop: Loop, params: dict[str, Any]
) -> tuple[str, RunConfig]:
    """Remove the learner's settings from the trainer's `params`, and validate them."""
    node_fields = settings.TrainerSettings.model_fields
    overrides = {name: params.pop(name) for name in list(params) if name not in node_fields}
    if arguments.steps:
        overrides["steps"] = arguments.steps
    encoded = json.dumps(overrides, default=str, skipkeys=True)
    trainer = settings.TrainerSettings(**_build_training(arguments)["trainer"], overrides=encoded)
    source = f"{arguments.params_file}: trainer" if arguments.params_file else "trainer"
    config, _ = resolve_run_config(trainer, loop, source)
    if arguments.init:
        loop.load_policy(arguments.init)
    return encoded, config


def resolve_run_config(
    trainer: settings.TrainerSettings, loop: Loop, source: str = "trainer"
) -> tuple[RunConfig, int]:
    """The learner's settings and the seed. A resumed run keeps its own unless others are given."""
    resumed_run = RunRecord.load(trainer.out) if trainer.resume and trainer.out else None
    config = resolve_config(
        trainer.task,
        trainer.method,
        loop.robot,
        json.loads(trainer.overrides),
        source,
        resumed_run.settings if resumed_run else None,
        Policy.load(trainer.init) if trainer.init else None,
        on_robot=not trainer.sim,
    )
    if trainer.seed is None:
        return config, resumed_run.seed if resumed_run else 0
    return config, trainer.seed


def _build_training(arguments: TrainArguments) -> NodeParams:
    """The nodes that train on any task."""
    trainer_fields = {"task", "method", "seed", "out", "resume", "init", "sim"}
    return {"trainer": arguments.model_dump(include=trainer_fields), "policy": {"explore": True}}


def _build_policy(arguments: ControlArguments, loop: Loop) -> NodeParams:
    """The policy node if it is the active controller, or could be switched to."""
    file = arguments.policy_file or loop.shipped_policy_file
    is_required = arguments.policy == "ddpg" or arguments.policy_file is not None
    if not is_required and arguments.scenario_name != "none":
        return {}
    if is_required and arguments.policy_file is None and not file.exists():
        raise InputError(
            f"no policy ships for task '{loop.name}'; train one with 'ddpg-control train' and pass "
            "it as policy_file:=, or use policy:=pid"
        )
    try:
        loop.load_policy(file)
    except InputError as error:
        if not is_required:
            return {}
        if arguments.policy_file is None:
            raise InputError(f"{error}, and pass it as policy_file:=; or use policy:=pid") from None
        raise
    return {"policy": {"policy_file": file}}


def _build_recorder(arguments: ControlArguments, types: dict[str, str]) -> NodeParams:
    recording = {"topics": list(types), "types": list(types.values())}
    return {"recorder": {"bag": arguments.bag, "simulated": arguments.sim, **recording}}


def _build_guarded(arguments: AnyArguments, loop: Loop) -> NodeParams:
    if not arguments.sim and arguments.robot is None:
        raise InputError(
            "sim:=false needs robot:=FILE, which gives the guard its limits; at minimum, the two "
            "lines 'max_yaw_rate: 1.0' (rad/s) and 'max_yaw_accel: 2.0' (rad/s²)"
        )
    is_excitation = isinstance(arguments, ControlArguments) and arguments.scenario_name == "excite"
    if arguments.robot and not arguments.sim and not is_excitation:
        require_good_fit(arguments.robot)
    graph = GUARDED_GRAPHS[loop.name]
    nodes: NodeParams = graph.build_nodes(arguments, loop)
    guard = nodes["guard"]
    if arguments.lockstep:
        del nodes["watchdog"]
    if isinstance(arguments, TrainArguments):
        guard |= {"controller": "ddpg", "explore": True}
        return _build_training(arguments) | nodes

    recorded_types = graph.get_recorded_types(arguments)
    recorded_types |= topics.get_recorded_types(loop.name, arguments.sim)
    if arguments.scenario_name == "track" and not loop.list_tracking_trials():
        raise InputError(f"task '{loop.name}' has no scenario:=track; send it a moving setpoint")
    if arguments.follow:
        guard["controller"], nodes["pid"] = "follow", {"law": "follow"}
    elif arguments.scenario_name == "excite":
        guard["controller"] = "excite"
    else:
        law = "braking" if arguments.policy == "braking" else "pid"
        guard |= {"controller": arguments.policy, "fallback": law}
        nodes |= {"pid": {"law": law}} | _build_policy(arguments, loop)
    if arguments.scenario_name != "none" or arguments.lockstep:
        nodes["scenario"] = {"scenario": arguments.scenario_name, "sim": arguments.sim}
    return nodes | _build_recorder(arguments, recorded_types)


def _reject_foreign_arguments(arguments: AnyArguments) -> None:
    """Reject an argument that belongs to another loop, since it would be ignored."""
    fields = type(arguments).model_fields
    own_names = getattr(GUARDED_GRAPHS.get(arguments.task), "ARGUMENTS", ())
    for task, graph in GUARDED_GRAPHS.items():
        for name in graph.ARGUMENTS:
            is_foreign = name in fields and name not in own_names
            if is_foreign and getattr(arguments, name) != fields[name].default:
                raise InputError(
                    f"{name}:= is for task:={task}, and does not apply to '{arguments.task}'"
                )


def _build_bridged(arguments: AnyArguments, loop: Loop) -> NodeParams:
    """These nodes are always in lockstep; for real time the simulator waits for the clock."""
    bridge_graph.check_arguments(arguments, loop)
    nodes: NodeParams = {
        "arm_sim": {"viewer": arguments.viewer, "realtime": not arguments.lockstep}
    }
    if isinstance(arguments, TrainArguments):
        nodes |= _build_training(arguments)
    else:
        nodes |= {"arm_pid": {}} if arguments.policy == "pid" else _build_policy(arguments, loop)
        scenario = {"controller": arguments.policy, "scenario": arguments.scenario_name}
        nodes |= {"arm_scenario": scenario} | _build_recorder(arguments, topics.ARM_RECORDED)
    return {name: launch_values | {"lockstep": True} for name, launch_values in nodes.items()}
