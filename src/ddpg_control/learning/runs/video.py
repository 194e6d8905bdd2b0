"""Records a video of a policy's episodes."""

import os
import sys
from collections.abc import Iterator
from importlib.util import find_spec
from itertools import islice
from pathlib import Path

import gymnasium
import imageio.v3 as imageio
import numpy as np

from ddpg_control.errors import InputError, RunError
from ddpg_control.files import check_output_file, replace_atomically
from ddpg_control.loops.catalogue import find_loop
from ddpg_control.policy.policy import Policy
from ddpg_control.sim.collector import LocalCollector
from ddpg_control.sim.gym_task import make_env
from ddpg_control.sim.rollout import generate_rollout

MAX_EPISODES, MAX_FRAMES = 3, 500


def record_video(policy: Policy, path: Path, seed: int, episode_count: int | None = None) -> None:
    """Write the first episodes of an evaluation from `seed` to `path`, a GIF or an MP4.

    Raises: InputError if `path` exists or the task has no video; RunError if rendering fails.
    """
    suffix = check_output_file(path).suffix.lower()
    if suffix not in (".gif", ".mp4"):
        raise InputError(f"{path}: a video's name must end in .gif or .mp4")
    if suffix == ".mp4" and not find_spec("imageio_ffmpeg"):
        raise InputError(f"{path}: pip install imageio-ffmpeg to write an MP4, or use .gif")
    env_id = find_loop(policy.spec.task, policy.spec.robot).get_video_env_id()
    if sys.platform == "linux" and not os.environ.get("DISPLAY"):
        os.environ.setdefault("MUJOCO_GL", "osmesa")
    with make_env(env_id, render_mode="rgb_array") as env:
        seeds = range(seed, seed + min(episode_count or MAX_EPISODES, MAX_EPISODES))
        frames = list(islice(_iterate_frames(policy, env, seeds), MAX_FRAMES))
        frame_rate = env.metadata.get("render_fps", 25)
    # Free MuJoCo's OpenGL context now: at exit it would outlive its library and print errors.
    vars(env.unwrapped).pop("mujoco_renderer", None)
    timing = {"duration": 1000 / frame_rate, "loop": 0} if suffix == ".gif" else {"fps": frame_rate}
    with replace_atomically(path) as temporary_path:
        imageio.imwrite(temporary_path, np.stack(frames), extension=suffix, **timing)


def _iterate_frames(policy: Policy, env: gymnasium.Env, seeds: range) -> Iterator[np.ndarray]:
    simulator = LocalCollector(env, policy.spec.keys)
    for seed in seeds:
        simulator.reset(seed)
        policy.reset()
        yield from (
            _render_frame(env)
            for step in generate_rollout(simulator, policy.act)
            if not step.is_last
        )


def _render_frame(env: gymnasium.Env) -> np.ndarray:
    try:
        return np.asarray(env.render())
    except Exception as error:  # Each OpenGL backend raises other types.
        raise RunError(
            f"cannot render the task (with no display, install libosmesa6): {error}"
        ) from error
