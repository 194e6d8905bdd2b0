"""The faults. Each is a context manager on a `Trial`, and lasts as long as its block."""

import copy
import math
import signal
import time
from collections import deque
from collections.abc import Callable
from contextlib import contextmanager
from typing import NamedTuple

from std_msgs.msg import Float64

from campaigns.simulated_base import pass_through
from tests.support.graphs import wait_until

INVALID_VALUES = (math.nan, math.inf, -math.inf, 1e300, -1e9)


class Fault(NamedTuple):
    kind: str
    name: str
    inject: Callable
    stops: bool = False
    """The command must be zero from the deadline until the fault ends."""
    by_watchdog: bool = False
    """The guard is not running, so the watchdog's shorter deadline applies."""
    needs: str = "guard"
    """A node that must still be alive."""


def filter_messages(create_filter):
    """`create_filter(random)` returns the filter for the sensor's messages."""

    @contextmanager
    def inject(trial):
        trial.hardware.message_filter = create_filter(trial.random)
        yield
        trial.hardware.message_filter = pass_through

    return inject


def edit_messages(edit):
    """`edit(message, invalid_value)` modifies each sensor message in place."""

    def create_filter(random):
        number = random.choice(INVALID_VALUES)
        return lambda imu: edit(imu, number) or [imu]

    return filter_messages(create_filter)


def create_delay_filter(random):
    queue, length = deque(), random.randint(1, 8)
    return lambda imu: queue.append(imu) or ([queue.popleft()] if len(queue) > length else [])


def create_burst_filter(random):
    buffer, length = [], random.randint(2, 8)

    def filter_message(imu):
        buffer.append(imu)
        return [buffer.pop(0) for _ in range(length)] if len(buffer) == length else []

    return filter_message


def freeze_fields(*fields):
    @contextmanager
    def inject(trial):
        last = trial.hardware.last_imu

        def repeat(imu, _):
            for field in fields:
                setattr(imu, field, getattr(last, field))

        with edit_messages(repeat)(trial):
            yield

    return inject


def shift_stamps(seconds):
    return edit_messages(
        lambda imu, _: setattr(imu.header.stamp, "sec", seconds(imu.header.stamp.sec))
    )


def set_orientation(imu, z, w):
    imu.orientation.z, imu.orientation.w = z, w


def negate_yaw(imu, _):
    imu.orientation.z *= -1
    imu.angular_velocity.z *= -1


def publish_negated(imu):
    return negate_yaw(imu, None) or [imu]


def create_outlier_filter(random):
    def filter_message(imu):
        if random.random() < 0.3:
            set_orientation(imu, random.gauss(), random.gauss())
        return [imu]

    return filter_message


def publish_invalid(topic):
    """Publish ten invalid values on `topic`, with the newest measurement's stamp if any."""

    @contextmanager
    def inject(trial):
        number = trial.random.choice(INVALID_VALUES)
        for _ in range(10):
            message = Float64(data=number)
            if trial.hardware.out[topic].msg_type is not Float64:
                message = copy.deepcopy(trial.hardware.error)
                message.header.stamp.nanosec ^= topic == "heading/error"
                message.vector.x = message.vector.y = message.vector.z = number
            trial.hardware.out[topic].publish(message)
            time.sleep(0.02)
        yield

    return inject


def pause_node(node):
    @contextmanager
    def inject(trial):
        trial.processes[node].suspend()
        yield
        trial.processes[node].resume()

    return inject


def signal_node(node, number=signal.SIGKILL):
    @contextmanager
    def inject(trial):
        trial.end(node, number)
        yield

    return inject


def restart_guard(number):
    @contextmanager
    def inject(trial):
        states, state_count = trial.hardware.states, len(trial.hardware.states)
        trial.end("guard", number)
        yield
        wait_until(
            lambda: "restarted" in "".join(states[state_count:]) and trial.hardware.still, "restart"
        )
        trial.processes["guard"] = trial.graph.nodes()["guard"]

    return inject


@contextmanager
def kill_guard_and_launcher(trial):
    trial.end("launcher", signal.SIGKILL)
    trial.end("guard", signal.SIGKILL)
    yield


@contextmanager
def kill_guard_then_interrupt(trial):
    trial.end("guard", signal.SIGKILL)
    time.sleep(trial.random.uniform(0.1, 0.4))
    trial.end("launcher", signal.SIGINT)
    yield


def inject_until_stopped(create_filter):
    """Apply a sensor filter until the guard stops the robot, or the robot has made a full turn."""

    @contextmanager
    def inject(trial):
        witness, random, limit = trial.hardware, trial.random, trial.hardware.travel + math.tau
        amplitude, has_dropouts, start_time = (
            random.choice((0, 0.1)),
            random.random() < 0.5,
            time.monotonic(),
        )

        def should_drop_imu():
            seconds = time.monotonic() - start_time
            if amplitude and trial.kind == "control":
                setpoint = trial.target + amplitude * math.sin(5 * seconds)
                witness.out["heading/setpoint"].publish(Float64(data=setpoint))
            return has_dropouts and seconds % 2 > 1.7

        witness.message_filter, witness.should_drop_imu = (
            create_filter(random, witness.last_imu),
            should_drop_imu,
        )
        wait_until(
            lambda: witness.travel > limit or (witness.still and witness.resting_s > 2),
            "stop",
            60,
        )
        yield
        witness.message_filter, witness.should_drop_imu = pass_through, lambda: False

    return inject


def create_frozen_filter(noise):
    def create_filter(random, last):
        half_angle = math.atan2(last.orientation.z, last.orientation.w)

        def filter_message(imu):
            angle = half_angle + random.gauss(0, noise / 2)
            set_orientation(imu, math.sin(angle), math.cos(angle))
            imu.angular_velocity.z = random.gauss(0, 10 * noise)
            return [imu]

        return filter_message

    return create_filter


@contextmanager
def mask_commands(trial):
    """A mux sends the base zeros for 3 s, and then the guard's commands again."""
    witness = trial.hardware
    witness.masked = True
    time.sleep(3)
    count, witness.masked = len(witness.applied_commands), False
    wait_until(lambda: len(witness.applied_commands) > count + 1, "period")
    first = witness.applied_commands[count]
    assert abs(first) <= witness.robot.max_change + 1e-9, f"the base got a step to {first} rad/s"
    yield


def mark_orientation_absent(imu, _):
    imu.orientation_covariance[0] = -1


def set_gyro(imu, number):
    imu.angular_velocity.z = number


def create_loss_filter(random):
    return lambda imu: [imu] * (random.random() < 0.5)


RECOVERABLE_FAULTS = [
    Fault("drop-out", "silent IMU", filter_messages(lambda _: lambda imu: []), stops=True),
    Fault("drop-out", "half of the IMU lost", filter_messages(create_loss_filter)),
    Fault("drop-out", "frozen IMU", freeze_fields("orientation", "angular_velocity"), stops=True),
    Fault("no response", "IMU does not follow", inject_until_stopped(create_frozen_filter(0.001))),
    Fault("no response", "constant IMU", inject_until_stopped(create_frozen_filter(0.0))),
    Fault(
        "no response",
        "IMU stays of the wrong sign",
        inject_until_stopped(lambda *_: publish_negated),
    ),
    Fault("no response", "masked by a mux", mask_commands),
    Fault("delay", "late IMU", filter_messages(create_delay_filter)),
    Fault("delay", "IMU in bursts", filter_messages(create_burst_filter)),
    Fault("clock jump", "stamps an hour ahead", shift_stamps(lambda now: now + 3600)),
    Fault("clock jump", "stamps an hour back", shift_stamps(lambda now: now - 3600)),
    Fault("clock jump", "stamps back to zero", shift_stamps(lambda now: now % 2)),
    Fault("clock jump", "stamps stand still", freeze_fields("header"), stops=True),
    Fault(
        "bad message",
        "zero quaternion",
        edit_messages(lambda imu, _: set_orientation(imu, 0.0, 0.0)),
        True,
    ),
    Fault(
        "bad message",
        "NaN quaternion",
        edit_messages(lambda imu, _: set_orientation(imu, math.nan, 1.0)),
        True,
    ),
    Fault(
        "bad message",
        "orientation marked absent",
        edit_messages(mark_orientation_absent),
        stops=True,
    ),
    Fault("bad message", "absurd gyro", edit_messages(set_gyro)),
    Fault("bad message", "random headings", filter_messages(create_outlier_filter)),
    Fault("bad message", "IMU of the wrong sign", edit_messages(negate_yaw)),
    *(
        Fault("bad message", f"absurd {topic}", publish_invalid(topic))
        for topic in ("heading/setpoint", "speed", "heading/error", "pid/command", "policy/command")
    ),
    Fault("pause", "pause heading_sensor", pause_node("heading_sensor"), stops=True),
    Fault("pause", "pause guard", pause_node("guard"), stops=True, by_watchdog=True),
    *(
        Fault("pause", f"pause {node}", pause_node(node), needs=node)
        for node in ("pid", "policy", "recorder", "watchdog", "launcher")
    ),
    Fault("kill", "kill guard", restart_guard(signal.SIGKILL), stops=True, by_watchdog=True),
    Fault("kill", "terminate guard", restart_guard(signal.SIGTERM), stops=True),
    Fault("kill", "kill policy", signal_node("policy"), needs="policy"),
    Fault("kill", "kill recorder", signal_node("recorder"), needs="recorder"),
]
"""After each of these the robot must reach a setpoint again."""

LAUNCHER_FAULTS = [
    Fault("kill", f"{number.name} to launcher", signal_node("launcher", number), stops=True)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL)
]
TERMINAL_FAULTS = {
    kind: LAUNCHER_FAULTS + [Fault("kill", f"kill {n}{note}", signal_node(n), True) for n in nodes]
    for kind, note, nodes in (
        ("control", "", ("heading_sensor", "pid", "watchdog")),
        ("train", " in training", ("heading_sensor", "policy", "trainer")),
    )
}
"""Each launch ends with one of these."""
TERMINAL_FAULTS["train"].append(
    Fault(
        "no response",
        "IMU does not follow in training",
        inject_until_stopped(create_frozen_filter(0.001)),
    )
)
TERMINAL_FAULTS["control"].append(
    Fault("kill", "kill guard and launcher", kill_guard_and_launcher, stops=True, by_watchdog=True)
)
TERMINAL_FAULTS["control"].append(
    Fault(
        "kill", "kill guard, then Ctrl-C", kill_guard_then_interrupt, stops=True, by_watchdog=True
    )
)
