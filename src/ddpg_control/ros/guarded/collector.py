"""Collects the episodes of a loop that runs through the guard, in simulation or on a robot."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from geometry_msgs.msg import Vector3Stamped

from ddpg_control.control.controller import Measurement
from ddpg_control.errors import RunError
from ddpg_control.launcher import topics
from ddpg_control.launcher.settings import TrainerSettings
from ddpg_control.policy.exploration import Experience, RolloutRequest
from ddpg_control.ros.collector import RequestSender, TopicCollector
from ddpg_control.ros.guarded.link import decode_sample
from ddpg_control.ros.guarded.setpoints import SetpointPublisher
from ddpg_control.ros.lockstep import EpisodeScheduler
from ddpg_control.ros.messages import SECOND, decode_z
from ddpg_control.ros.node import Node
from ddpg_control.safety.monitor import Sample
from ddpg_control.sim.plant import Trial

MAX_ATTEMPTS = 10


class GuardedCollector(TopicCollector):
    """Each rollout is one episode. On a robot, only the setpoint is reset."""

    motion_description: str
    """What the robot will do during training, as text for the user."""

    def __init__(
        self, node: Node[TrainerSettings], scheduler: EpisodeScheduler, send_request: RequestSender
    ) -> None:
        super().__init__(scheduler, send_request)
        self._loop, self._robot, self._sim = node.loop, node.robot, node.settings.sim
        subscribe = partial(node.subscribe, Vector3Stamped, wakeup=False, raw=True)
        self._subscriptions.append(subscribe(topics.APPLIED, self._on_applied))
        self._setpoints = None if node.settings.lockstep else SetpointPublisher(node, scheduler)
        if self._setpoints is None:
            self._subscriptions.append(subscribe(node.topics.error, self._on_error))

    def collect(self, request: RolloutRequest) -> Experience:
        episode, periods = self._sample_episode(request.reset_seed or 0)
        request = replace(request, steps=min(request.steps, periods))
        for _ in range(MAX_ATTEMPTS):
            if self._setpoints:
                samples, previous = self._run_in_real_time(self._setpoints, request, episode)
            else:
                samples, previous = self._run_in_lockstep(request, episode)
            if len(samples := self._truncate_at_fault(samples)) > 1:
                return self._build_experience(request, *self._join_commands(samples, previous))
        raise RunError(f"{MAX_ATTEMPTS} episodes in a row gave no transition; see /diagnostics")

    def _sample_episode(self, seed: int) -> tuple[Trial, int]:
        """Return a random episode, and its length in periods."""
        raise NotImplementedError

    def _get_episode_fields(self, episode: Trial) -> dict[str, Any]:
        """The fields of the `EpisodeRequest` that starts an episode in lockstep."""
        raise NotImplementedError

    def _run_in_real_time(
        self, setpoints: SetpointPublisher, request: RolloutRequest, episode: Trial
    ) -> tuple[list[Sample], float]:
        """Run `episode`, and return its measurements and the command that preceded them."""
        raise NotImplementedError

    def _build_experience(
        self, request: RolloutRequest, measurements: Sequence[Measurement], applied: np.ndarray
    ) -> Experience:
        raise NotImplementedError

    def _get_setpoint(self, sample: Sample) -> float:
        return sample.position + sample.error

    def _on_error(self, raw: bytes) -> None:
        sample = decode_sample(raw, self._loop.axis.wraps)
        self._observations[sample.stamp] = sample

    def _on_applied(self, raw: bytes) -> None:
        # A guard that stops publishing first repeats its zero with the last stamp.
        self._actions.setdefault(*decode_z(raw))

    def _run_in_lockstep(
        self, request: RolloutRequest, episode: Trial
    ) -> tuple[list[Sample], float]:
        stamps = self._request_episode(request, **(fields := self._get_episode_fields(episode)))
        action_stamps = self._wait_for_messages(stamps, lambda: stamps[-1])
        return [self._observations[stamp] for stamp in action_stamps], fields.get("applied", 0.0)

    def _collect_samples(
        self, setpoints: SetpointPublisher, steps: int, speed: float = 0.0
    ) -> list[Sample]:
        """The measurements of `steps` periods, from when a new setpoint takes effect."""
        samples = [
            setpoints.wait_until(lambda sample: math.isfinite(sample.error), "the new setpoint")
        ]
        while len(samples) <= steps and math.isfinite(samples[-1].error):
            samples.append(setpoints.wait_for_next(speed))
        return samples

    @property
    def _max_gap_ns(self) -> float:
        """Two measurements with a longer interval do not form one period's transition."""
        return 1.6 * self._robot.period * SECOND

    def _truncate_at_fault(self, samples: list[Sample]) -> list[Sample]:
        """The samples before the first fault, time gap, or setpoint from another publisher."""
        setpoint, previous_stamp = self._get_setpoint(samples[0]), samples[0].stamp
        for index, sample in enumerate(samples):
            change = self._loop.axis.compute_difference(self._get_setpoint(sample), setpoint)
            if not (abs(change) < 1e-6 and sample.stamp - previous_stamp < self._max_gap_ns):
                return samples[:index]
            previous_stamp = sample.stamp
        return samples

    def _join_commands(
        self, samples: Sequence[Sample], previous: float
    ) -> tuple[list[Measurement], np.ndarray]:
        """If the guard sent no command for a measurement, the base kept the previous one."""
        measurements, applied = [], [previous]
        for stamp, error, rate, position in samples:
            measurements.append(Measurement(error, rate, applied[-1], 0.0, position))
            applied.append(self._actions.get(stamp, applied[-1]))
        return measurements, np.array(applied[1:-1])
