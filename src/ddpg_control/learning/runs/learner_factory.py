"""Creates a run's learners from its settings."""

from collections.abc import Sequence

import numpy as np

from ddpg_control.learning.core.engine import load_backend
from ddpg_control.learning.core.learner import Demonstrations, Learner
from ddpg_control.learning.core.stages import RewardTerm
from ddpg_control.learning.methods.hierarchical import HierarchyTasks, SubgoalPenalty
from ddpg_control.learning.settings import RunConfig
from ddpg_control.sim.task import Task


def create_learner(
    config: RunConfig,
    task: Task,
    rngs: Sequence[np.random.Generator],
    demonstrations: Demonstrations = (),
    reward_terms: Sequence[RewardTerm] = (),
) -> Learner:
    """Install `reward_terms`, then the methods of `config`, then store `demonstrations`."""
    learner = Learner(config, task, rngs, load_backend(config.compute), demonstrations)
    learner.reward_terms += reward_terms
    for method in config.methods.values():
        method.install(learner)
    for seed_index, episodes in enumerate(demonstrations):
        for episode in episodes:
            learner.add_experience(seed_index, episode)
    return learner


def create_level_learners(
    config: RunConfig,
    levels: HierarchyTasks,
    rngs: Sequence[np.random.Generator],
    demonstrations: Demonstrations,
) -> list[Learner]:
    """Return the upper and the lower level's learner. Every other method applies to both."""
    config = config.model_copy(update=levels.options.get_level_overrides(config, config.her))
    upper_demonstrations, lower_demonstrations = (
        [
            [segment for episode in episodes for segment in levels.split_experience(episode)[level]]
            for episodes in demonstrations
        ]
        for level in range(2)
    )
    return [
        create_learner(config, levels.upper, rngs, upper_demonstrations, [SubgoalPenalty(levels)]),
        create_learner(config, levels.lower, rngs, lower_demonstrations),
    ]
