"""The keys of checkpoint format 1. Released checkpoints contain them, so none may change."""

import pytest

from ddpg_control.learning.config import resolve_config
from ddpg_control.learning.runs.training import Training
from ddpg_control.learning.settings import METHODS


def get_network_keys(network, optimizer):
    return {f"{network}.flat", *(f"{optimizer}.{key}" for key in ("count", "mean", "square"))}


DDPG_KEYS = {
    *get_network_keys("actor", "actor_adam"),
    *get_network_keys("critic", "critic_adam"),
    *("slow_actor.flat", "slow_critic.flat"),
    *("encoder.bias", "encoder.moments", "encoder.weight"),
    *("replay.added", "replay.open", "replay.rows"),
}
TASK_AND_EXTRA_KEYS = {
    **dict.fromkeys(["ddpg", "sparse_noise"], ("Pendulum-v1", set())),
    "small_sample": ("Pendulum-v1", {"sampler.updates"}),
    "per": ("Pendulum-v1", {"sampler.highest", "sampler.tree", "sampler.updates"}),
    "multi_step": ("Pendulum-v1", {"MultiStepReturn.terminations"}),
    "reward_scale": ("Pendulum-v1", {"ScaledReward.mean_square", "ScaledReward.rows"}),
    "curiosity": (
        "fetch_reach",
        get_network_keys("GoalSurprise.model", "GoalSurprise.adam")
        | get_network_keys("MotionSurprise.model", "MotionSurprise.adam"),
    ),
    "td3": ("Pendulum-v1", {"slow_critic2.flat", *get_network_keys("critic2", "critic2_adam")}),
    "hierarchical": ("fetch_reach", {f"upper.{key}" for key in DDPG_KEYS}),
    **dict.fromkeys(["her", "shaping", "cloning", "curriculum"], ("fetch_reach", set())),
    **dict.fromkeys(
        ["setpoints", "stillness", "residual", "rehearsal", "search"], ("heading", set())
    ),
}


@pytest.mark.parametrize("method", ["ddpg", *METHODS])
def test_array_keys_are_stable(method):
    task, extra_keys = TASK_AND_EXTRA_KEYS[method]
    overrides = {"buffer": 100} | ({"cloning.episodes": 1} if method == "cloning" else {})
    _, arrays = Training(resolve_config(task, method, None, overrides), [0]).get_state()
    assert set(arrays) == DDPG_KEYS | extra_keys


def test_header_keys_are_stable():
    training = Training(resolve_config("Pendulum-v1", "ddpg", None, {"eval_episodes": 1}), [0])
    training.evaluate_policy()
    header, _ = training.get_state()
    assert set(header) == {"rounds", "fine_tuning", "histories", "courses"}
    (history,), (curriculum,) = header["histories"], header["courses"]
    assert set(history) == {
        "seed",
        "steps",
        "returns",
        "evaluations",
        "open_return",
        "open_actions",
        "sparse_reward",
    }
    (evaluation,) = history["evaluations"]
    assert set(evaluation) == {"steps", "episodes", "score", "solved", "cost", "faults"}
    assert set(curriculum) == {"stage", "recent"}
