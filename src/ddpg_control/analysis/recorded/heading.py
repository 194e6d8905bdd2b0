"""Measures a recording of a ground robot's heading."""

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from ddpg_control.analysis.command_response import (
    build_staircase,
    compute_rate_curve,
    fit_command_response,
)
from ddpg_control.analysis.recorded.run import BagRun, add_metadata, measure_signals
from ddpg_control.analysis.run import Curve, decimate_curve
from ddpg_control.control.axis import HEADING, wrap_angle
from ddpg_control.recordings.encoder import remove_dropouts
from ddpg_control.recordings.heading.faults import remove_discontinuities, remove_spikes
from ddpg_control.recordings.heading.recording import (
    Recording,
)
from ddpg_control.recordings.rosbag.fields import split_field
from ddpg_control.recordings.signals import is_csv


def _build_curves(recording: Recording) -> Iterator[Curve]:
    heading, setpoint = recording.heading, recording.setpoint
    # Unwrap each setpoint to the heading's current revolution.
    unwrapped = heading.values + wrap_angle(
        setpoint.sample_held(heading.time, np.nan) - heading.values
    )
    reference = Curve(heading.time, np.degrees(unwrapped), "setpoint") if setpoint.name else None
    yield Curve(
        *decimate_curve(heading.time, np.degrees(heading.values)),
        "Heading, unwrapped (°)",
        reference,
    )
    if np.any(heading.columns.get("rate", 0)):
        rate = decimate_curve(heading.time, remove_spikes(heading.columns["rate"])[0])
    else:
        rate = compute_rate_curve(remove_discontinuities(heading))
    yield Curve(*rate, "Yaw rate (rad/s)", build_staircase(recording.command, heading, "command"))


def analyze_heading(recording: Recording, path: Path, name: str) -> BagRun:
    heading, command, setpoint = recording.heading, recording.command, recording.setpoint
    if setpoint.name:
        heading = remove_dropouts(heading, recording.findings, math.tau)
    run = measure_signals(name, HEADING, heading, setpoint, command, recording.guard)
    corrected = remove_discontinuities(heading)
    turn = math.degrees(corrected.values[-1] - corrected.values[0])
    max_command = float(np.abs(command.values).max(initial=0))
    response, description = fit_command_response(
        command, {"turns at": corrected}, min_range=math.radians(3)
    )
    command_text = f"{command.name}, {len(command.time)} commands of up to {max_command:.2f} rad/s"
    command_text += f"; the robot {description}" * bool(description)
    facts = {
        "Heading": f"{heading.name}, {np.ptp(heading.time):.1f} s, net turn {turn:+.1f}°",
        "Commands": command_text if command.name else "none",
    }
    fields = {
        "task": "heading",
        "net_turn_deg": turn,
        "heading_topic": heading.name if is_csv(path) else split_field(heading.name)[0],
        "commands": len(command.time),
        "max_command_rad_s": max_command,
        "response": response,
    }
    run = replace(run, command_response=description, overview=list(_build_curves(recording)))
    return add_metadata(run, path, recording, heading, setpoint, command, facts, fields)
