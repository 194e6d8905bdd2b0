"""Collects a ground robot's training episodes."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ddpg_control.control.controller import Measurement
from ddpg_control.loops.heading.task import create_experience, sample_episode
from ddpg_control.policy.exploration import Experience, RolloutRequest
from ddpg_control.policy.observation import Observer, compute_observation_size
from ddpg_control.ros.guarded.collector import GuardedCollector
from ddpg_control.ros.guarded.setpoints import SetpointPublisher
from ddpg_control.ros.lockstep import get_reset_fields
from ddpg_control.safety.monitor import Sample
from ddpg_control.sim.plant import Trial


class HeadingCollector(GuardedCollector):
    motion_description = "the robot will turn on the spot"

    def _sample_episode(self, seed: int) -> tuple[Trial, int]:
        episode = sample_episode(self._robot, seed)
        return episode, round(episode.hold_s / self._robot.period)

    def _get_episode_fields(self, episode: Trial) -> dict[str, Any]:
        return get_reset_fields(episode) | {"initial": 0.0, "setpoint": episode.step}

    def _run_in_real_time(
        self, setpoints: SetpointPublisher, request: RolloutRequest, episode: Trial
    ) -> tuple[list[Sample], float]:
        speed = episode.condition.speed if self._sim else 0.0
        setpoints.clear_setpoint()
        self._request_episode(request, **get_reset_fields(episode))
        setpoints.command_turn(episode.step, speed)
        samples = self._collect_samples(setpoints, request.steps, speed)
        # After its rollout the policy commands zero. Let the guard ramp down before it goes idle.
        for _ in range(math.ceil(self._robot.max_yaw_rate / self._robot.max_change) + 2):
            latest_stamp = setpoints.wait_for_next(speed).stamp
            self._subscriptions[0].drain_messages()
            recent = (stamp for stamp in self._actions if latest_stamp - stamp < self._max_gap_ns)
            if not any(self._actions[stamp] for stamp in recent):
                break
        setpoints.clear_setpoint()
        return samples, 0.0

    def _build_experience(
        self, request: RolloutRequest, measurements: Sequence[Measurement], applied: np.ndarray
    ) -> Experience:
        observe = Observer(compute_observation_size(self._robot), request.policy.spec.planner())
        return create_experience(
            self._robot, np.array([*map(observe, measurements)]), applied, True
        )
