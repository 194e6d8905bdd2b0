"""The validating wrapper that is applied first to every external Gymnasium environment."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict
from numpy.typing import ArrayLike

from ddpg_control.errors import InputError

FLOAT32_MAX = np.finfo(np.float32).max
"""Experience is stored as float32, in which a larger value overflows to infinity."""


class CheckedEnv(gymnasium.Wrapper):
    """Normalizes an environment's outputs, and rejects invalid ones.

    Observations, actions and frames are copied, since an environment may reuse or mutate an array.
    A reward of any shape with one element becomes a float. `info["success"]` is also given as
    `info["is_success"]`.

    Raises:
        InputError: The spaces do not suit DDPG, or an observation or a reward has the wrong size or
            is not finite.
    """

    def __init__(self, env: gymnasium.Env, name: str) -> None:
        super().__init__(env)
        self._name, self._step_count = name, 0
        actions, space = env.action_space, env.observation_space
        if not (isinstance(actions, Box) and actions.is_bounded() and len(actions.shape) == 1):
            raise InputError(f"task '{name}' has actions {actions}; DDPG needs a bounded, flat Box")
        if actions.low.dtype.kind != "f":
            raise InputError(
                f"task '{name}' has integer actions, {actions}; DDPG needs continuous ones, so "
                "give the Box a float dtype and round inside the environment"
            )
        if (actions.low == actions.high).any():
            raise InputError(
                f"task '{name}' has an action whose bounds are equal, in {actions}; remove it"
            )
        subspaces = space.spaces if isinstance(space, Dict) else {None: space}
        self._sizes = {key: box.low.size for key, box in subspaces.items() if isinstance(box, Box)}
        if len(self._sizes) < len(subspaces):
            raise InputError(f"task '{name}' observes {space}; it needs a Box or a Dict of them")

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        self._step_count = 0
        observation, info = self.env.reset(**options)
        return self._check_observation(observation), info

    def step(self, action: ArrayLike) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self._step_count += 1
        observation, reward, terminated, truncated, info = self.env.step(np.array(action))
        observation = self._check_observation(observation)
        reward = float(self._copy_checked(reward, 1, "a reward").item())
        if (success := info.get("is_success", info.get("success"))) is not None:
            info = info | {"is_success": np.asarray(success, float).item()}
        return observation, reward, bool(terminated), bool(truncated), info

    def render(self) -> Any:
        return np.array(self.env.render())

    def _check_observation(self, observation: Any) -> Any:
        if None in self._sizes:
            return self._copy_checked(observation, self._sizes[None], "an observation")
        return {
            key: self._copy_checked(observation.get(key), size, f"an observation '{key}'")
            for key, size in self._sizes.items()
        }

    def _copy_checked(self, value: object, size: int, label: str) -> np.ndarray:
        array = np.array(value)
        if array.dtype.kind not in "biuf":
            fault = f"that is not numeric ({value!r:.40})"
        elif array.size != size:
            fault = f"of {array.size} numbers in place of {size}"
        elif not np.abs(array).max(initial=0) <= FLOAT32_MAX:
            fault = "that is NaN or infinite"
        else:
            return array
        location = f"at step {self._step_count} of an episode" if self._step_count else "on reset"
        raise InputError(
            f"task '{self._name}' returned {label} {fault}, {location}; fix the environment"
        )
