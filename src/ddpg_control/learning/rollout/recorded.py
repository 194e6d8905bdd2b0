"""A recording's transitions, in the small-sample prioritized replay buffer."""

from collections.abc import Callable

import numpy as np

from ddpg_control.control.controller import Measurement
from ddpg_control.control.feedback import select_controlled_value
from ddpg_control.learning.core.batch import EncodedBatch
from ddpg_control.learning.core.numba_backend.backend import NumbaBackend
from ddpg_control.learning.core.replay import ReplayBuffer
from ddpg_control.learning.core.stages import Sampler, SelectedRows, ValueFunction
from ddpg_control.learning.methods.small_sample import SmallSample, SmallSampleSampler
from ddpg_control.learning.rollout.cost import compute_cost
from ddpg_control.learning.rollout.features import PolicyDesign
from ddpg_control.loops.axis_loop import AxisLoop
from ddpg_control.models.history import compute_histories
from ddpg_control.policy.history import read_signals
from ddpg_control.tuning.identify.motion import SampledMotion

BATCH_SIZE, RAMP_UPDATES = 64, 100
SEGMENT_STEPS = 24
"""The setpoint of each segment is, in hindsight, the value that was reached at its end."""


class RecordedTransitions:
    """A row holds the policy's features, its action and the period's cost."""

    def __init__(
        self, loop: AxisLoop, design: PolicyDesign, motion: SampledMotion, is_prioritized: bool
    ) -> None:
        position, command = motion.position, motion.commands[:, 0]
        velocity, applied = np.gradient(position, loop.period), np.append(command[0], command[:-1])
        value = np.asarray(select_controlled_value(loop.feedback.sensing, position, velocity))  # type: ignore[arg-type]
        first = np.arange(len(value)) // SEGMENT_STEPS * SEGMENT_STEPS
        setpoint = value[np.minimum(first + SEGMENT_STEPS, len(value) - 1)]
        error, size, constants = setpoint - value, setpoint - value[first], design.spec.constants
        rows = np.column_stack([error, velocity, applied, 0 * error, position]).tolist()
        signals = np.array([read_signals(constants, Measurement(*row)) for row in rows])
        observations = compute_histories(design.spec.blends, signals)
        features = np.tanh(observations @ design.features)
        action = ((command - observations @ design.carry) / design.scale).clip(-1, 1)
        tolerances, next_error = loop.axis.tolerances, setpoint - np.roll(value, -1)
        cost = compute_cost(tolerances, next_error, command - applied, size, np.sign(size), 1.0)
        index = np.flatnonzero(motion.is_valid[:-1] & motion.is_valid[1:] & (np.diff(first) == 0))
        self._replay = ReplayBuffer(NumbaBackend(), 1, len(index), features.shape[1], 1)
        columns = features[index], action[index], cost.value[index], features[index + 1]
        self._replay.add_transitions(0, [*columns, np.ones(len(index))], ends_episode=True)
        self._sampler = Sampler(self._replay, BATCH_SIZE)
        if is_prioritized:
            options = SmallSample(ramp_updates=RAMP_UPDATES)
            self._sampler = SmallSampleSampler(self._replay, BATCH_SIZE, options)

    def sample_rows(
        self,
        compute_target: Callable[[np.ndarray, np.ndarray], np.ndarray],
        compute_value: ValueFunction,
        rng: np.random.Generator,
    ) -> SelectedRows:
        """`compute_target` maps the costs and the next features to the critic's TD target."""
        draws = rng.random((1, self._sampler.candidate_count, 2), np.float32)
        batch = self._replay.gather_rows(self._sampler.sample_index(draws))
        inputs = np.concatenate([batch.observation, batch.action], axis=2)
        rest = batch.reward, batch.next_observation, batch.discount
        target = compute_target(batch.reward, batch.next_observation)
        encoded = EncodedBatch(batch.index, batch.observation, inputs, *rest)
        return self._sampler.select_rows(encoded, target, compute_value, draws)
