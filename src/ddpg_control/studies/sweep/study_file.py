"""A study file: which tasks, methods, parameter values and seeds to run."""

from math import prod
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from ddpg_control.files import read_yaml
from ddpg_control.loops.catalogue import find_loop
from ddpg_control.schema import Schema, flatten_keys

MAX_VARIANTS, MAX_SEEDS = 1000, 1000


def _wrap_in_list(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


def _expand_method_name(value: object) -> object:
    return {"method": value} if isinstance(value, str) else value


def _flatten_settings(settings: object) -> object:
    """Normalize `noise: {sigma: 1}` to `noise.sigma: 1`."""
    return flatten_keys(settings) if isinstance(settings, dict) else settings


Settings = Annotated[dict[str, Any], BeforeValidator(_flatten_settings)]
Values = Annotated[list[Any], BeforeValidator(_wrap_in_list), Field(min_length=1)]
Grid = Annotated[dict[str, Values], BeforeValidator(_flatten_settings)]


class MethodEntry(Schema):
    """A method and its overrides of the study's settings."""

    method: str
    name: str | None = Field(None, max_length=80, description="Its label; null: the method")
    settings: Settings = Field({}, description="Overrides for this method's runs")
    vary: Grid = Field({}, description="Parameter grid for this method only")
    episodes: int | None = Field(None, ge=1)


class StudyFile(Schema):
    title: str = Field("Study", max_length=200)
    tasks: Annotated[list[str], BeforeValidator(_wrap_in_list), Field(min_length=1)]
    methods: Annotated[
        list[Annotated[MethodEntry, BeforeValidator(_expand_method_name)]],
        BeforeValidator(_wrap_in_list),
        Field(min_length=1),
    ]
    robot: Path | None = Field(None, description="The heading task's robot file")
    settings: Settings = Field({}, description="Overrides for every run")
    vary: Grid = Field({}, description="Every combination of these values is run")
    seeds: int = Field(10, ge=1, le=MAX_SEEDS, description="Number of runs per variant")
    first_seed: int = Field(0, ge=0, lt=2**62)
    seeds_per_group: int = Field(5, ge=1, description="Seeds that share one learner's seed axis")
    episodes: int | None = Field(None, ge=1, description="Maximum episodes per run")
    stay_solved: int | None = Field(None, ge=1, description="Consecutive solves that end a run")
    give_up: bool = Field(False, description="Stop an evaluation once it cannot reach solved_at")
    axis: Literal["steps", "episodes"] = Field("steps", description="The curves' x axis")

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        grids = (self.vary | entry.vary for entry in self.methods)
        variant_count = len(self.tasks) * sum(prod(map(len, grid.values())) for grid in grids)
        if variant_count > MAX_VARIANTS:
            raise ValueError(
                f"{variant_count} variants is over the limit of {MAX_VARIANTS}; shorten vary"
            )
        if self.robot and not any(find_loop(task).is_guarded for task in self.tasks):
            raise ValueError("robot is for the heading task, which is not among the tasks")
        return self

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read a study file. Its `robot` path is relative to the file.

        Raises:
            InputError: The file is unreadable or invalid.
        """
        study_file = cls.parse(read_yaml(path), path)
        robot = study_file.robot and path.parent / study_file.robot.expanduser()
        return study_file.model_copy(update={"robot": robot})
