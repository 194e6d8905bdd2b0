"""Expands a study file into variants and seed groups, independently of the worker count."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import product
from typing import Any, Literal, NamedTuple

from ddpg_control.control.robot import Robot
from ddpg_control.errors import InputError
from ddpg_control.learning.config import resolve_config
from ddpg_control.learning.settings import RunConfig
from ddpg_control.loops.catalogue import find_loop
from ddpg_control.schema import Schema
from ddpg_control.studies.sweep.study_file import MethodEntry, StudyFile

FORMAT = 1


class Variant(Schema):
    """One task, method and combination of values."""

    task: str
    name: str
    values: dict[str, Any]
    settings: dict[str, Any]
    """Not validated, so that a release with a different schema can still write the report."""
    episodes: int | None
    stay_solved: int | None
    give_up: bool

    @property
    def label(self) -> str:
        values = (f"{name.split('.')[-1]}={json.dumps(v)}" for name, v in self.values.items())
        return " ".join([self.name, *values])

    def resolve_config(self) -> RunConfig:
        """The run's settings. The default robot is resolved here: its path is machine-specific."""
        robot = self.settings["robot"] or find_loop(self.settings["task"]).robot
        return RunConfig.parse(self.settings | {"robot": robot}, self.label)


class Group(NamedTuple):
    """Seeds that train together: the unit of work."""

    number: int
    variant: Variant
    seeds: list[int]


class Plan(Schema):
    """Everything that determines a study's results."""

    format: int = FORMAT
    title: str
    axis: Literal["steps", "episodes"]
    seed_groups: list[list[int]]
    variants: list[Variant]

    @property
    def groups(self) -> list[Group]:
        pairs = product(self.variants, self.seed_groups)
        return [Group(number, *pair) for number, pair in enumerate(pairs)]

    @property
    def seeds(self) -> list[int]:
        return [seed for group in self.seed_groups for seed in group]

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()[:8]


def _filter_settings(base: RunConfig, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Drop the settings of disabled methods: `small_sample.k` must not change `ddpg`."""
    disabled = {name for name, value in base if value is None}
    return {
        name: value
        for name, value in settings.items()
        if "." not in name or name.partition(".")[0] not in disabled
    }


def _expand_variants(
    study_file: StudyFile, task: str, entry: MethodEntry, used_names: set[str], source: object
) -> Iterator[Variant]:
    robot = (
        Robot.load(study_file.robot) if study_file.robot and find_loop(task).is_guarded else None
    )
    base = resolve_config(task, entry.method, robot, entry.settings, source)
    shared = _filter_settings(base, study_file.settings)
    varied = _filter_settings(base, study_file.vary)
    used_names.update(shared, varied)
    grid = {name: each for name, each in varied.items() if name not in entry.settings} | entry.vary
    for combination in product(*grid.values()):
        values = dict(zip(grid, combination, strict=True))
        config = resolve_config(task, entry.method, robot, shared | entry.settings | values, source)
        if study_file.stay_solved and not config.is_solvable:
            raise InputError(f"{source}: stay_solved needs solved_at, and task '{task}' has none")
        yield Variant(
            task=task,
            name=entry.name or entry.method,
            values=values,
            settings=config.model_copy(update={"robot": robot}).model_dump(mode="json"),
            episodes=entry.episodes or study_file.episodes,
            stay_solved=study_file.stay_solved,
            give_up=study_file.give_up,
        )


def make_plan(study_file: StudyFile, source: object, device: str | None = None) -> Plan:
    """Resolve every variant, with `device` overriding `compute.device`.

    Raises:
        InputError: A setting is invalid or unused, or a variant repeats. It names `source`.
    """
    if device:
        settings = study_file.settings | {"compute.device": device}
        study_file = study_file.model_copy(update={"settings": settings})
    used_names: set[str] = set()
    variants = [
        variant
        for task, entry in product(study_file.tasks, study_file.methods)
        for variant in _expand_variants(study_file, task, entry, used_names, source)
    ]
    for name in sorted({*study_file.settings, *study_file.vary} - used_names):
        raise InputError(f"{source}: none of the methods uses the setting '{name}'")
    counts = Counter((each.task, each.name, json.dumps(each.values)) for each in variants)
    (task, name, _), count = counts.most_common(1)[0]
    if count > 1:
        raise InputError(
            f"{source}: '{name}' is run twice on '{task}'; remove the repeated task, method or "
            "value, or give each method a unique name"
        )
    seeds = list(range(study_file.first_seed, study_file.first_seed + study_file.seeds))
    group_size = study_file.seeds_per_group
    groups = [seeds[start : start + group_size] for start in range(0, len(seeds), group_size)]
    return Plan(title=study_file.title, axis=study_file.axis, seed_groups=groups, variants=variants)
