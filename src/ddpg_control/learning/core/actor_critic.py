"""DDPG's networks and their optimisers, batched over seeds."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ddpg_control.errors import InputError
from ddpg_control.learning.core.arrays import (
    Array,
    concatenate_columns,
    get_namespace,
    tanh,
    to_numpy,
)
from ddpg_control.learning.core.backend import Backend
from ddpg_control.learning.core.batch import EncodedBatch
from ddpg_control.learning.core.encoder import Encoder
from ddpg_control.learning.core.networks import Adam, Mlp, MlpSpec
from ddpg_control.learning.core.settings import DdpgSettings
from ddpg_control.learning.core.state import Stateful, StateItems, iterate_children
from ddpg_control.policy.policy import Level
from ddpg_control.sim.task import Task


class Critic(NamedTuple):
    network: Mlp
    target: Mlp
    optimizer: Adam


class ActorCritic(Stateful):
    """The actor μ(s), the critic Q(s, a), and their target networks μ′ and Q′."""

    def __init__(
        self,
        config: DdpgSettings,
        task: Task,
        rngs: Sequence[np.random.Generator],
        backend: Backend,
    ) -> None:
        """Each of `rngs` draws one seed's initial weights."""
        self.config, self.task, self.rngs, self.backend = config, task, rngs, backend
        self.value_range = config.value_range
        self.encoder = Encoder(backend, task, len(rngs), config.normalize)
        feature_count, action_size = len(task.features.saturation), len(task.actuation.scale)
        actor_sizes = [feature_count, *(config.actor_hidden or config.hidden), action_size]
        self.actor, self.target_actor = self._create_network_pair(
            MlpSpec(actor_sizes, "tanh" if config.odd_actor else "relu", bias=not config.odd_actor)
        )
        self.actor_optimizer = backend.create_adam(self.actor, config.actor_rate)
        self.critics: list[Critic] = []
        self.critic, self.target_critic, self.critic_optimizer = self.add_critic()

    def add_critic(self) -> Critic:
        """Every critic is fitted to the TD target. Only the first trains the actor."""
        config, actor_sizes = self.config, self.actor.spec.sizes
        sizes = [actor_sizes[0] + actor_sizes[-1], *config.hidden, 1]
        network, target = self._create_network_pair(MlpSpec(sizes, layer_norm=config.layer_norm))
        optimizer = self.backend.create_adam(network, config.critic_rate)
        self.critics.append(Critic(network, target, optimizer))
        return self.critics[-1]

    def _create_network_pair(self, spec: MlpSpec) -> tuple[Mlp, Mlp]:
        """Return a new network and its target network, with equal weights."""
        network, target = (self.backend.create_mlp(spec, self.rngs) for _ in range(2))
        target.flat[:] = network.flat
        return network, target

    def iterate_state(self) -> StateItems:
        yield from iterate_children({"encoder": self.encoder, "actor_adam": self.actor_optimizer})
        yield from iterate_children({"actor": self.actor, "slow_actor": self.target_actor})
        for i, (network, target, optimizer) in enumerate(self.critics):
            key = f"critic{i + 1}" if i else "critic"
            yield from iterate_children(
                {key: network, f"slow_{key}": target, f"{key}_adam": optimizer}
            )

    def compute_value(self, features_action: Array) -> Array:
        """Return Q(s, a)."""
        return self.critic.forward(features_action)[0]

    def compute_target(self, batch: EncodedBatch, noise: Array | None = None) -> Array:
        """Return the TD target y = r + γ·minᵢ Qᵢ′(s′, μ′(s′) + noise), clipped to `value_range`."""
        action = tanh(self.target_actor.forward(batch.next_features)[0])
        if noise is not None:
            action = (action + noise).clip(-1, 1)
        inputs = concatenate_columns(batch.next_features, action)
        value = self.target_critic.forward(inputs)[0]
        for critic in self.critics[1:]:
            value = get_namespace(value).minimum(value, critic.target.forward(inputs)[0])
        target = batch.reward + batch.discount * value
        return target.clip(*self.value_range) if self.value_range else target

    def export_actor(self, seed_index: int) -> Level:
        """Return a copy of one seed's encoder and actor, for inference in numpy."""

        def copy_array(array: Array) -> np.ndarray:
            return to_numpy(array[seed_index]).copy()

        layers = [(copy_array(self.encoder.weight), copy_array(self.encoder.bias)[0])]
        for weight, bias in self.actor.layers:
            zeros = np.zeros(weight.shape[2], np.float32)
            layers.append((copy_array(weight), zeros if bias is None else copy_array(bias)[0]))
        layers[1][0][:] *= self.encoder.saturation[:, None]
        return Level(layers, self.actor.spec.activation, self.task.actuation)

    def import_actor(self, level: Level) -> None:
        """Load `level` into every seed's actor. Raises InputError if its architecture differs."""
        current = self.export_actor(0)
        shapes = [[weight.shape for weight, _ in actor.layers] for actor in (current, level)]
        if shapes[0] != shapes[1] or current.activation != level.activation:
            raise InputError("the starting policy has other layers than these settings give")
        self.encoder.freeze_layer(*level.layers[0])
        layers = list(level.layers[1:])
        layers[0] = layers[0][0] / self.encoder.saturation[:, None], layers[0][1]
        for (weight, bias), (new_weight, new_bias) in zip(self.actor.layers, layers, strict=True):
            weight[:] = self.backend.array(new_weight)
            if bias is not None:
                bias[:] = self.backend.array(new_bias)
        self.target_actor.flat[:] = self.actor.flat
