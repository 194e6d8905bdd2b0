"""One seed's returns and evaluations. Each `alias` is a key of the checkpoint's JSON header."""

import math
from typing import NotRequired, TypedDict

from pydantic import BaseModel, Field

from ddpg_control.learning.runs.evaluation import Score
from ddpg_control.policy.exploration import Experience


class EvaluationRecord(TypedDict):
    """Stored under these keys in checkpoints and progress.json."""

    steps: int
    episodes: int
    score: float
    solved: bool
    cost: NotRequired[float]
    faults: NotRequired[list[str]]


class History(BaseModel):
    seed: int = Field(alias="seed")
    steps: int = Field(0, alias="steps")
    returns: list[float] = Field([], alias="returns")
    """One for each finished training episode."""
    evaluations: list[EvaluationRecord] = Field([], alias="evaluations")
    current_return: float = Field(0.0, alias="open_return")
    current_actions: list[list[float]] = Field([], alias="open_actions")
    """Of the unfinished episode. A resumed run replays them to restore the simulator's state."""
    has_sparse_reward: bool = Field(False, alias="sparse_reward")
    """Set by `sparse_noise` at the end of the warm-up."""

    @property
    def episodes(self) -> int:
        return len(self.returns)

    @property
    def is_solved(self) -> bool:
        return bool(self.evaluations and self.evaluations[-1]["solved"])

    @property
    def best_evaluation(self) -> EvaluationRecord | None:
        """Ranked by solved first, then by minimum cost, then by recency."""
        records = reversed(self.evaluations)
        return min(records, key=lambda r: (not r["solved"], r.get("cost", math.inf)), default=None)

    def record_experience(self, experience: Experience) -> None:
        self.steps += len(experience.actions)
        self.current_return += float(experience.rewards.sum())
        if experience.terminated or experience.truncated:
            self.returns.append(self.current_return)
            self.current_return, self.current_actions = 0.0, []
        else:
            self.current_actions += experience.actions.tolist()

    def record_score(self, score: Score) -> None:
        record = EvaluationRecord(
            steps=self.steps, episodes=self.episodes, score=score.value, solved=score.solved
        )
        self.evaluations.append(record | {"cost": score.cost, "faults": list(score.faults)})
