"""Resolves a task name, a method name and overrides to a run's settings and its task."""

from collections.abc import Mapping
from functools import cache, reduce
from typing import TYPE_CHECKING, Any

from ddpg_control.control.robot_file import AnyRobot
from ddpg_control.errors import InputError, create_unknown_name_error
from ddpg_control.files import PARAMS_DIRECTORY, read_yaml
from ddpg_control.learning.settings import METHODS, RunConfig
from ddpg_control.loops.catalogue import find_loop
from ddpg_control.policy.policy import Policy
from ddpg_control.schema import merge_nested

if TYPE_CHECKING:
    from ddpg_control.sim.task import Task

RECIPES = ("default", "model_free", "paper")
"""Complete presets. They apply before the other methods, whatever their position in `a+b`."""


@cache
def _load_presets(name: str) -> dict[str, Any]:
    return read_yaml(PARAMS_DIRECTORY / f"{name}.yaml")


def resolve_config(
    task: str | None = None,
    method: str | None = None,
    robot: AnyRobot | None = None,
    overrides: Mapping[str, Any] | None = None,
    source: object = "settings",
    resumed_config: RunConfig | None = None,
    init: Policy | None = None,
    on_robot: bool = False,
) -> RunConfig:
    """Merge the task's base settings, each of the `+`-joined methods in order, and `overrides`.

    source: the origin of `overrides`, for error messages.
    earlier: the settings of a run that is being resumed. They replace the presets.
    init: the policy to fine-tune. If it or `robot` has no model, `default` means `model_free`.
    on_robot: whether the experience comes from a real robot.
    Raises: InputError for an unknown name, an invalid value or an invalid combination.
    """
    overrides = overrides or {}
    if resumed_config:
        arguments = {"task": task and find_loop(task).name, "method": method, "robot": robot}
        values = resumed_config.model_dump() | {
            key: value for key, value in arguments.items() if value
        }
        return RunConfig.parse(merge_nested(values, overrides), source)
    loop, method = find_loop(task, robot), method or "default"
    task, robot = loop.name, loop.robot
    task_names = sorted(
        {path.stem for path in PARAMS_DIRECTORY.glob("tasks/*.yaml")} - {"gymnasium"}
    )
    if task not in task_names and "-v" not in task:
        raise create_unknown_name_error(
            "task", task, [*task_names, "a Gymnasium id such as Pendulum-v1"]
        )
    sections = _load_presets(f"tasks/{task if task in task_names else 'gymnasium'}")
    presets = {name: layer for name, layer in sections.items() if "-v" not in name}
    defaults: dict[str, Any] = {name: {name: {}} for name in METHODS} | _load_presets("methods")
    methods = [*defaults, *(name for name in presets if name != "base" and "+" not in name)]
    layers, names = [presets["base"], sections.get(task, {})], method.split("+")
    if len(recipes := [name for name in RECIPES if name in names]) > 1:
        raise InputError(f"{' and '.join(recipes)} are each a complete recipe; use one of them")
    has_model = robot and (robot.model or robot.mjcf) and (not init or init.spec.braking)
    requested = merge_nested(dict.fromkeys(names, True), overrides)
    needs_model_free = not has_model or requested.get("setpoints") or requested.get("stillness")
    if "model_free" in presets and needs_model_free:
        names = ["model_free" if name == "default" else name for name in names]
    for name in sorted(names, key=lambda name: name not in RECIPES):
        if name not in methods:
            raise create_unknown_name_error("method", name, dict.fromkeys(methods))
        layers += [defaults.get(name, {}), presets.get(name, {})]
        layers += [presets.get(f"{recipe}+{name}", {}) for recipe in RECIPES if recipe in names]
        layers += [presets.get(f"{name}+fitted", {})] if robot and robot.model else []
        layers += [presets.get(f"{name}+fine_tuned_on_robot", {})] if init and on_robot else []
        layers += [loop.compute_recipe_settings(name)] if name in ("default", "model_free") else []
    for name in {"task", "method", "robot"}.intersection(overrides):
        raise InputError(f"{source}: '{name}' is an argument of the command, not a setting")
    values = reduce(
        merge_nested, [*layers, overrides], {"task": task, "method": method, "robot": robot}
    )
    return RunConfig.parse(values, source)


def create_task(config: RunConfig) -> "Task":
    from ddpg_control.sim.goal_task import apply_goal_rules

    loop = find_loop(config.task, config.robot)
    if residual := resolve_residual_gains(config).residual:
        return loop.create_residual_task(residual.gains or {}, residual.reach)
    return apply_goal_rules(loop.create_task(config.goal), config.goal)


def resolve_residual_gains(config: RunConfig, init: Policy | None = None) -> RunConfig:
    """Return `config` with unset `residual.gains` taken from `init`, or else tuned."""
    if not config.residual or config.residual.gains:
        return config
    if init and init.spec.braking:
        gains = init.spec.braking.model_dump()
    else:
        from ddpg_control.tuning.tuner import tune_default_braking

        assert config.robot
        gains = tune_default_braking(config.robot)
    residual = config.residual.model_copy(update={"gains": gains})
    return config.model_copy(update={"residual": residual})
