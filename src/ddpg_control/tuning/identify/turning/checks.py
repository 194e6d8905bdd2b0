"""Diagnoses a recording that no turning model can fit. Messages name signal, time and remedy."""

import numpy as np

from ddpg_control.control.robot import MAX_PLAUSIBLE_YAW_RATE
from ddpg_control.recordings.heading.faults import has_opposite_sign, remove_discontinuities
from ddpg_control.recordings.heading.recording import Recording

MIN_DURATION_S, MAX_SENSOR_PERIOD_S = 3.0, 1.05
MIN_COMMANDED_ROTATION, MIN_MEASURED_ROTATION = np.radians(20), np.radians(3)
RECORDING_ADVICE = "Record a minute of turning both ways on open floor, or launch scenario:=excite"


def describe_time_range(recording: Recording) -> str:
    return f"from {recording.heading.time[0]:.1f} to {recording.heading.time[-1]:.1f} s"


def diagnose_recording(recording: Recording) -> str:
    """Return why `recording` cannot be fitted, or an empty string."""
    heading = remove_discontinuities(recording.heading)
    command = recording.command
    time_range = describe_time_range(recording)
    if not command.name:
        return (
            "it has no velocity commands. Record the Twist that the base executes, or name the "
            f"command with --command. {recording.listing}"
        )
    if len(recording.implausible_command_times) > len(command.time) / 2:
        return (
            f"many commands on {command.name} are over {MAX_PLAUSIBLE_YAW_RATE:g} rad/s "
            f"{time_range}. Give them "
            "in rad/s, or put 'deg' in the name of a CSV column that is in degrees"
        )
    if (duration := np.ptp(heading.time)) < MIN_DURATION_S:
        return (
            f"{heading.name} lasts {duration:.1f} s, and {MIN_DURATION_S:g} s are needed. "
            f"{RECORDING_ADVICE}"
        )
    if (spacing := np.median(np.diff(heading.time))) > MAX_SENSOR_PERIOD_S:
        return (
            f"{heading.name} comes at {1 / spacing:.1f} Hz {time_range}; record it at 10 Hz or more"
        )
    commanded_rotation = np.ptp(
        command._replace(values=np.abs(command.values)).integrate_held(heading.time)
    )
    measured_rotation = np.ptp(heading.values)
    if commanded_rotation < MIN_COMMANDED_ROTATION < measured_rotation / 2:
        return (
            f"{heading.name} turned by {np.degrees(measured_rotation):.0f}° {time_range} with "
            f"hardly a command on {command.name}: it was carried, or driven by another topic. Name "
            "that with --command"
        )
    if commanded_rotation < MIN_COMMANDED_ROTATION:
        return (
            f"the robot never turned: the commands on {command.name} add up to "
            f"{np.degrees(commanded_rotation):.0f}° {time_range}. {RECORDING_ADVICE}"
        )
    if measured_rotation < MIN_MEASURED_ROTATION:
        return (
            f"the robot was stuck, or {heading.name} is frozen: it never turned {time_range}, "
            f"though the commands on {command.name} add up to "
            f"{np.degrees(commanded_rotation):.0f}°. {RECORDING_ADVICE}"
        )
    if has_opposite_sign(heading, command):
        return (
            f"{heading.name} turns against the commands on {command.name} {time_range}: the "
            "sensor is NED, or the wheels are swapped. Choose another --value, or record through "
            "this package's nodes with the sensor's frame declared"
        )
    return ""


def describe_unrelated_signals(recording: Recording) -> str:
    return (
        f"{recording.heading.name} does not follow the commands on {recording.command.name} "
        f"{describe_time_range(recording)}. The robot was stuck or carried, or was driven by "
        f"another topic. Choose with --command, --value, --from and --to. Or: {RECORDING_ADVICE}"
    )
