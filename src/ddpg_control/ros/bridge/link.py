"""A task's observations and actions as messages, and their connection to a controller.

Both are sensor_msgs/Joy, the only standard stamped vector of variable length. Its values are
float32, like the learner's, so transport does not round them.
"""

import array
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sensor_msgs.msg import Joy

from ddpg_control.control.controller import Controller
from ddpg_control.launcher import topics
from ddpg_control.ros.lockstep import LockstepQueue
from ddpg_control.ros.messages import set_stamp, to_nanoseconds
from ddpg_control.ros.node import Node


def encode_joy(stamp: int, *parts: ArrayLike) -> Joy:
    """Concatenate the scalars and vectors in `parts` into a message with `stamp` (ns)."""
    values = np.concatenate(parts, axis=None, dtype=np.float32)
    message = Joy(axes=array.array("f", values.tobytes()))
    set_stamp(message.header, stamp)
    return message


def decode_axes(message: Joy) -> np.ndarray:
    return np.array(message.axes, np.float32)


class BridgeState(NamedTuple):
    """A message on `observation`: the values are its axes, and the flags are its buttons."""

    stamp: int
    observation: np.ndarray
    reward: float
    """The reward of the previous action."""
    is_first: bool
    """Whether it is the first observation of an episode request or of a new goal."""
    is_last: bool
    """Whether it is the last observation of an episode request, which gets no action."""
    terminated: bool
    truncated: bool

    def to_message(self) -> Joy:
        stamp, observation, reward, *flags = self
        message = encode_joy(stamp, observation, reward)
        message.buttons = array.array("i", map(int, flags))
        return message

    @classmethod
    def from_message(cls, message: Joy) -> "BridgeState":
        axes, flags = decode_axes(message), map(bool, message.buttons)
        return cls(to_nanoseconds(message.header), axes[:-1], float(axes[-1]), *flags)


class BridgeLink:
    """Publishes the controller's action for each observation, with the same stamp."""

    def __init__(
        self, node: Node[Any], controller: Controller, can_start: Callable[[], bool] = lambda: True
    ) -> None:
        self._controller = controller
        self._action_publisher = node.create_publisher(Joy, topics.ACTION)
        self.queue = LockstepQueue(node, self._respond, lambda first: not first or can_start())
        self.subscription = node.subscribe(Joy, topics.OBSERVATION, self._on_observation)

    def _on_observation(self, message: Joy) -> None:
        state = BridgeState.from_message(message)
        self.queue.push(state.stamp, state)

    def _respond(self, state: BridgeState, _: bool) -> None:
        if state.is_first:
            self._controller.reset()
        action = None if state.is_last else self._controller.command(state.observation)
        if action is not None:
            self._action_publisher.publish(encode_joy(state.stamp, action))
