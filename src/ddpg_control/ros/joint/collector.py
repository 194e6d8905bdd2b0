"""Collects a joint's training episodes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ddpg_control.control.controller import Measurement
from ddpg_control.control.joint.online_fit import compute_rest_speed
from ddpg_control.loops.joint.policy import build_observation, create_policy_planner
from ddpg_control.loops.joint.task import count_episode_periods, draw_episode
from ddpg_control.loops.joint.trials import compute_horizon, find_workspace
from ddpg_control.loops.residual import compute_residual_reward
from ddpg_control.policy.exploration import Experience, RolloutRequest
from ddpg_control.ros.guarded.collector import GuardedCollector
from ddpg_control.ros.guarded.setpoints import SetpointPublisher
from ddpg_control.ros.joint.scenario import get_episode_fields
from ddpg_control.safety.monitor import Sample
from ddpg_control.sim.plant import Trial


class JointCollector(GuardedCollector):
    """In real time each episode starts where the guard has brought the joint to rest."""

    motion_description = "the joint will move over most of its range"

    def _sample_episode(self, seed: int) -> tuple[Trial, int]:
        return draw_episode(self._loop.setup, seed), count_episode_periods(self._loop.setup)

    def _get_episode_fields(self, episode: Trial) -> dict[str, Any]:
        return get_episode_fields(self._loop.setup, episode)

    def _get_setpoint(self, sample: Sample) -> float:
        return sample.error + (
            sample.rate if self._loop.setup.controls_velocity else sample.position
        )

    def _run_in_real_time(
        self, setpoints: SetpointPublisher, request: RolloutRequest, episode: Trial
    ) -> tuple[list[Sample], float]:
        max_speed = 2 * compute_rest_speed(self._loop.setup)
        setpoints.clear_setpoint()
        setpoints.wait_for_position()
        start = setpoints.wait_until(
            lambda sample: abs(sample.rate) < max_speed, "the joint to stop"
        )
        self._begin_rollout(request)
        setpoints.publish_setpoint(self._compute_setpoint(episode, start.position))
        samples = self._collect_samples(setpoints, request.steps)
        setpoints.clear_setpoint()
        self._subscriptions[0].drain_messages()
        earlier_stamps = [stamp for stamp in self._actions if stamp < samples[0].stamp]
        return samples, self._actions.get(max(earlier_stamps, default=samples[0].stamp), 0.0)

    def _compute_setpoint(self, episode: Trial, position: float) -> float:
        """Apply the episode's step, reversed if it would leave the workspace."""
        if self._loop.setup.controls_velocity:
            return episode.condition.start + episode.step
        low, high = find_workspace(self._loop.setup)
        step = episode.step if low <= position + episode.step <= high else -episode.step
        return min(max(position + step, low), high)

    def _build_experience(
        self, request: RolloutRequest, measurements: Sequence[Measurement], applied: np.ndarray
    ) -> Experience:
        setup = self._loop.setup
        planner = create_policy_planner(setup, request.policy.spec.braking)
        observations = np.array(
            [build_observation(planner, measurement) for measurement in measurements]
        )
        rewards, *_ = compute_residual_reward(
            setup.period / compute_horizon(setup), observations[:-1], observations[1:], np
        )
        actions = applied[:, None].astype(np.float32)
        return Experience(observations, actions, rewards.astype(np.float32), False, True)
