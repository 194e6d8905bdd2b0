"""Collects experience from a Gymnasium environment in this process."""

from collections.abc import Callable
from dataclasses import replace

import gymnasium
import numpy as np

from ddpg_control.policy.exploration import Experience, Explorer, RolloutRequest
from ddpg_control.policy.policy import flatten_observation
from ddpg_control.sim.rollout import TimeStep, generate_rollout


class LocalCollector:
    """An `Environment` with flat observations. Its ground truth is `info["is_success"]`."""

    def __init__(self, env: gymnasium.Env, keys: tuple[str, ...]) -> None:
        self.env, self._keys = env, keys

    def reset(self, seed: int, difficulty: float = 1.0) -> None:
        options = None if difficulty == 1 else {"difficulty": difficulty}
        self.set_observation(self.env.reset(seed=seed, options=options)[0])

    def set_observation(self, observation: np.ndarray | dict[str, np.ndarray]) -> None:
        """Continue from `observation`, after a reset or a change of goal."""
        self.current = TimeStep(flatten_observation(observation, self._keys))

    def step(self, action: np.ndarray) -> TimeStep:
        observation, reward, terminated, truncated, info = self.env.step(action)
        self.current = TimeStep(
            flatten_observation(observation, self._keys),
            [info["applied"]] if "applied" in info else action,
            info.get("is_success"),
            float(reward),
            bool(terminated),
            bool(truncated),
        )
        return self.current

    def restore(self, reset_seed: int, actions: np.ndarray, difficulty: float = 1.0) -> None:
        """Restore the middle of an episode by replaying `actions` from `reset_seed`."""
        self.reset(reset_seed, difficulty)
        for action in actions:
            self.step(action)

    def collect(self, request: RolloutRequest) -> Experience:
        if request.reset_seed is not None:
            self.reset(request.reset_seed, request.difficulty)
        explorer = Explorer(request)
        experience = self.run_steps(explorer.act, request.steps)
        return (
            replace(experience, subgoal_records=np.array(explorer.subgoal_records))
            if explorer.subgoal_records
            else experience
        )

    def run_steps(self, act: Callable[[np.ndarray], np.ndarray], steps: int) -> Experience:
        """Apply the actions of `act` for `steps` steps, or until the episode ends."""
        observations, actions, _, rewards, *_ = zip(
            *generate_rollout(self, act, steps), strict=True
        )
        return Experience(
            np.array(observations),
            np.array(actions[1:], np.float32),
            np.array(rewards[1:], np.float32),
            self.current.terminated,
            self.current.truncated,
        )
