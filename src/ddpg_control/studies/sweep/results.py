"""A study's directory: its plan, and each group's results, checkpoint and policies."""

import json
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

from ddpg_control.errors import InputError
from ddpg_control.files import create_output_directory, read_bytes, write_atomic
from ddpg_control.schema import Schema, check_format
from ddpg_control.studies.sweep.plan import FORMAT, Group, Plan

PLAN_FILE = "study.json"
MAX_JSON_BYTES, MAX_CHECKPOINT_BYTES = 2**30, 2**36
State = Literal["running", "stayed solved", "out of budget", "diverged"]


class Evaluation(Schema):
    steps: int
    episodes: int
    score: float
    solved: bool
    cost: float | None = None
    faults: tuple[str, ...] = ()


class RunResult(Schema):
    seed: int
    state: State
    steps: int
    returns: list[float]
    """The return of each completed training episode."""
    evaluations: list[Evaluation]

    @property
    def episodes(self) -> int:
        return len(self.returns)

    @property
    def first_solved(self) -> Evaluation | None:
        return next((each for each in self.evaluations if each.solved), None)


class GroupResult(Schema):
    format: int = FORMAT
    compute: dict[str, Any]
    """The compute settings that the learner selected, which a resumed group reuses."""
    measure: str
    cpu_s: float
    runs: list[RunResult]

    @property
    def finished(self) -> bool:
        return all(run.state != "running" for run in self.runs)


class Snapshot(NamedTuple):
    """A worker's output, returned by value since it may share no file system with the study."""

    result: GroupResult
    checkpoint: bytes | None
    policies: dict[int, bytes]
    """Serialized policies by seed, for the runs that ended on this worker."""


def _read_json[Stored: Schema](schema: type[Stored], path: Path) -> Stored:
    data = read_bytes(path, MAX_JSON_BYTES)
    try:
        values = json.loads(data)
        version = values["format"]
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise InputError(f"{path}: truncated, corrupt or not a study file") from error
    check_format(version, FORMAT, path)
    return schema.parse(values, path)


class Study(NamedTuple):
    directory: Path
    plan: Plan

    @staticmethod
    def exists(directory: Path) -> bool:
        return (directory / PLAN_FILE).exists()

    @classmethod
    def open(cls, directory: Path) -> Self:
        """Load the study in `directory`. Raises `InputError` if its plan is unreadable."""
        return cls(directory, _read_json(Plan, directory / PLAN_FILE))

    @classmethod
    def create_or_resume(cls, directory: Path, plan: Plan) -> Self:
        """Create the study in an empty `directory`, or resume one that has the same `plan`.

        Raises:
            InputError: `directory` contains another plan or other files.
        """
        if not cls.exists(directory):
            write_atomic(
                create_output_directory(directory, "study") / PLAN_FILE,
                plan.model_dump_json(indent=1),
            )
        elif cls.open(directory).plan != plan:
            raise InputError(
                f"{directory} contains a study with other settings. Choose another directory, or "
                f"resume that study with its stored plan: ddpg-control study {directory}"
            )
        return cls(directory, plan)

    def _get_group_path(self, group: Group, name: str) -> Path:
        return self.directory / "groups" / f"{group.number:04}" / name

    def get_policy_path(self, group: Group, seed: int) -> Path:
        return self._get_group_path(group, f"policy-{seed}.safetensors")

    def get_checkpoint_path(self, group: Group) -> Path:
        return self._get_group_path(group, "checkpoint.safetensors")

    def read_checkpoint(self, group: Group) -> bytes | None:
        path = self.get_checkpoint_path(group)
        return read_bytes(path, MAX_CHECKPOINT_BYTES) if path.exists() else None

    def read_result(self, group: Group) -> GroupResult | None:
        path = self._get_group_path(group, "result.json")
        return _read_json(GroupResult, path) if path.exists() else None

    def is_finished(self, group: Group) -> bool:
        result = self.read_result(group)
        return bool(result and result.finished)

    def store(self, group: Group, snapshot: Snapshot) -> None:
        """Write `snapshot`, in an order that leaves `group` resumable after a kill at any point."""
        for seed, policy in snapshot.policies.items():
            write_atomic(self.get_policy_path(group, seed), policy)
        if snapshot.checkpoint:
            write_atomic(self.get_checkpoint_path(group), snapshot.checkpoint)
        write_atomic(self._get_group_path(group, "result.json"), snapshot.result.model_dump_json())
        if not snapshot.checkpoint:
            self.get_checkpoint_path(group).unlink(missing_ok=True)
