"""The faults of a joint's campaign. Those of the processes are the same as for a heading."""

import math
import signal
import time
from contextlib import contextmanager

from geometry_msgs.msg import Vector3Stamped
from rclpy.serialization import deserialize_message
from std_msgs.msg import Float64

from campaigns import faults
from campaigns.faults import (
    INVALID_VALUES,
    Fault,
    edit_messages,
    filter_messages,
    pause_node,
    shift_stamps,
    signal_node,
)

JOINT_INDEX = 1


def set_field(field, value):
    """Replace the joint's entry in `field` of each message by `value(entry, invalid number)`."""

    def edit(state, number):
        values = getattr(state, field)
        values[JOINT_INDEX] = value(values[JOINT_INDEX], number)

    return edit_messages(edit)


def freeze_fields(*fields, velocity=None):
    @contextmanager
    def inject(trial):
        last = trial.hardware.last_state

        def repeat(state, _):
            for field in fields:
                setattr(state, field, getattr(last, field))
            if velocity is not None:
                state.velocity[JOINT_INDEX] = velocity

        with edit_messages(repeat)(trial):
            yield

    return inject


def replace_fields(**fields):
    def edit(state, _):
        for field, value in fields.items():
            setattr(state, field, value)

    return edit_messages(edit)


def negate_state(state, _):
    state.position[JOINT_INDEX] *= -1
    state.velocity[JOINT_INDEX] *= -1


def create_random_filter(random):
    def filter_state(state):
        if random.random() < 0.3:
            state.position[JOINT_INDEX] = random.uniform(-3, 3)
        return [state]

    return filter_state


def publish_invalid(topic):
    """Publish ten invalid values on `topic`, with the latest stamp if it has a header."""

    @contextmanager
    def inject(trial):
        number, out = trial.random.choice((*INVALID_VALUES, 90.0)), trial.hardware.out[topic]
        for _ in range(10):
            message = Float64(data=number)
            if out.msg_type is not Float64:
                message = deserialize_message(trial.hardware.error, Vector3Stamped)
                message.header.stamp.nanosec ^= topic == "joint/error"
                message.vector.x = message.vector.y = message.vector.z = number
            out.publish(message)
            time.sleep(0.02)
        yield

    return inject


@contextmanager
def emergency_stop(trial):
    trial.hardware.call("guard/estop", data=True)
    yield


def _select_process_faults(group):
    """The faults of `group` that signal or pause a process, adapted to `joint_sensor`."""
    replacements = {
        "pause heading_sensor": Fault(
            "pause", "pause joint_sensor", pause_node("joint_sensor"), True
        ),
        "kill heading_sensor": Fault(
            "kill", "kill joint_sensor", signal_node("joint_sensor", signal.SIGKILL), True
        ),
    }
    return [
        replacements.get(fault.name.removesuffix(" in training"), fault)
        for fault in group
        if fault.kind in ("pause", "kill")
    ]


RECOVERABLE_FAULTS = [
    Fault(
        "drop-out", "silent joint_states", filter_messages(lambda _: lambda state: []), stops=True
    ),
    Fault("drop-out", "half of joint_states lost", filter_messages(faults.create_loss_filter)),
    Fault("drop-out", "the joint is left out", replace_fields(name=["a", "b", "c"]), stops=True),
    Fault("drop-out", "the last values repeat", freeze_fields("position", "velocity"), stops=True),
    Fault("no response", "frozen encoder", freeze_fields("position", velocity=0.0), stops=True),
    Fault("no response", "encoder of the wrong sign", edit_messages(negate_state), stops=True),
    Fault("delay", "late joint_states", filter_messages(faults.create_delay_filter)),
    Fault("delay", "joint_states in bursts", filter_messages(faults.create_burst_filter)),
    Fault("clock jump", "stamps an hour ahead", shift_stamps(lambda now: now + 3600)),
    Fault("clock jump", "stamps an hour back", shift_stamps(lambda now: now - 3600)),
    Fault("clock jump", "stamps back to zero", shift_stamps(lambda now: now % 2)),
    Fault("clock jump", "stamps stand still", freeze_fields("header"), stops=True),
    Fault("bad message", "NaN position", set_field("position", lambda *_: math.nan), stops=True),
    Fault("bad message", "no positions", replace_fields(position=[]), stops=True),
    Fault("bad message", "no velocities", replace_fields(velocity=[])),
    Fault(
        "bad message",
        "invalid position",
        set_field("position", lambda _, invalid: invalid),
        stops=True,
    ),
    Fault("bad message", "invalid velocity", set_field("velocity", lambda _, invalid: invalid)),
    Fault("bad message", "random positions", filter_messages(create_random_filter)),
    *(
        Fault("bad message", f"invalid {topic}", publish_invalid(topic))
        for topic in ("joint/setpoint", "joint/error", "pid/command", "policy/command")
    ),
    Fault("stop", "emergency stop", emergency_stop, stops=True),
    *_select_process_faults(faults.RECOVERABLE_FAULTS),
]
"""After each of these the joint must reach a setpoint again."""

TERMINAL_FAULTS = {
    kind: _select_process_faults(group) for kind, group in faults.TERMINAL_FAULTS.items()
}
"""Each launch ends with one of these."""
