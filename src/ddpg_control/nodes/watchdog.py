"""Stops the robot when the guard exits or stalls.

The guard's heartbeat specifies how to stop the robot. When the heartbeat times out, this node does
so until it resumes. The timeout is on the steady clock, since a process can exit while a
simulator's clock is paused.
"""

import math
import signal
import time
from typing import Any, cast

from rclpy.duration import Duration

from ddpg_control.launcher import topics
from ddpg_control.launcher.settings import WatchdogSettings
from ddpg_control.ros.adapter import get_hardware_adapter
from ddpg_control.ros.messages import SECOND, MessageInfo
from ddpg_control.ros.node import ERROR, EXIT_TIMEOUT_S, LATEST_QOS, OK, Node, run_node
from ddpg_control.safety.guard import STOP_COMMAND_COUNT
from ddpg_control.safety.heartbeat import HeartbeatTimer


class Watchdog(Node[WatchdogSettings]):
    name = "watchdog"

    def __init__(self) -> None:
        super().__init__()
        # Under `ros2 launch`, Ctrl-Z and Ctrl-\ reach every node at once. This one ignores them.
        for signal_number in (signal.SIGTSTP, signal.SIGTTOU, signal.SIGQUIT):
            signal.signal(signal_number, signal.SIG_IGN)
        self._failsafe = get_hardware_adapter(self.robot).failsafe(self)
        msg_type = cast(type, self._failsafe.publisher.msg_type)
        self._sub = self.subscribe(
            msg_type, topics.HEARTBEAT, self._on_heartbeat, LATEST_QOS, wakeup=False
        )
        self._timer = HeartbeatTimer(self._failsafe.timeout_s, self._failsafe.period)
        self._is_closing, self._final_count = False, 0

    def get_steady_deadline(self) -> float:
        return self._timer.deadline

    def poll(self, now: float) -> None:
        if self._timer.is_stop_due(time.monotonic()) and not self._sub.take_message():
            self._timer.record_stop(time.monotonic())
            self._final_count += self._failsafe.publish_stop(self._is_closing)

    def on_tick(self, now: float) -> None:
        if not self._is_closing:
            message = "the guard is silent; stopping the robot" if self._timer.is_stopping else ""
            self.set_status(ERROR if message else OK, message)

    def close(self) -> None:
        """Run until the robot is stopped: the guard may be killed before its last command."""
        self._is_closing = True
        self.spin_at_exit(
            lambda: self._timer.deadline == math.inf or self._final_count >= STOP_COMMAND_COUNT,
            EXIT_TIMEOUT_S,
        )
        self._failsafe.publisher.wait_for_all_acked(Duration(seconds=0.3))

    def _on_heartbeat(self, heartbeat: Any, info: MessageInfo) -> None:
        # The time of arrival would hide how long it waited in the socket of a stalled watchdog.
        age_s = max(time.time_ns() - info["source_timestamp"], 0) / SECOND
        self._failsafe.on_heartbeat(heartbeat, age_s)
        self._timer.record_heartbeat(time.monotonic() - age_s)
        self._final_count = 0


if __name__ == "__main__":
    run_node(Watchdog)
