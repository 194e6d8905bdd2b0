"""Scripted demonstrators for the Fetch tasks.

Each maps a flat observation to an action and is stateless, so that a network can clone it.
"""

from collections.abc import Callable

import numpy as np
from numpy.linalg import norm

from ddpg_control.sim.fetch_env import MAX_DISPLACEMENT

UP = np.array([0.0, 0.0, 1.0])


def _move_by(offset: np.ndarray, fingers: float = 0.0) -> np.ndarray:
    """The action along `offset` (m), scaled down to at most one step."""
    return np.append(offset / max(MAX_DISPLACEMENT, np.abs(offset).max()), fingers).astype(
        np.float32
    )


def compute_reach_action(observation: np.ndarray) -> np.ndarray:
    return _move_by(observation[-3:] - observation[:3])


def compute_push_action(observation: np.ndarray) -> np.ndarray:
    """Move over the block to the side opposite the goal, descend, and push."""
    gripper, block = observation[:3], observation[3:6]
    to_goal = (observation[-3:] - block) * (1 - UP)
    if norm(to_goal) < 0.02:
        return _move_by(np.zeros(3))
    direction = to_goal / norm(to_goal)
    axial_offset = (block - gripper) @ direction
    lateral_offset = norm((block - gripper - axial_offset * direction)[:2])
    height = gripper[2] - block[2]
    if axial_offset > 0.02 and lateral_offset < 0.02 and height < 0.02:
        return _move_by(block - gripper + direction * (min(0.4 * norm(to_goal), 0.035) - 0.04))
    to_start = block - 0.065 * direction - gripper
    if norm(to_start[:2]) < 0.02 or axial_offset > 0.05:
        return _move_by(to_start)
    return _move_by(to_start + 0.07 * UP if height > 0.04 else MAX_DISPLACEMENT * UP)


def compute_pick_and_place_action(observation: np.ndarray) -> np.ndarray:
    """Open the fingers above the block, descend, close them, and move to the goal."""
    to_block, finger_gap = observation[6:9], observation[9:11].sum()
    if norm(to_block) > 0.02:
        return _move_by(to_block + 0.05 * UP * (norm(to_block[:2]) > 0.015), fingers=1)
    return _move_by(
        to_block if finger_gap > 0.055 else observation[-3:] - observation[3:6], fingers=-1
    )


SCRIPTED_CONTROLLERS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "fetch_reach": compute_reach_action,
    "fetch_push": compute_push_action,
    "fetch_pick_and_place": compute_pick_and_place_action,
}
