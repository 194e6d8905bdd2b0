"""Measures a recording of a joint, or of any other value with a setpoint."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ddpg_control.analysis.command_response import (
    build_staircase,
    fit_command_response,
)
from ddpg_control.analysis.recorded.generic_signals import (
    infer_axis,
)
from ddpg_control.analysis.recorded.run import BagRun, add_metadata, measure_signals
from ddpg_control.analysis.run import Curve
from ddpg_control.control.axis import Axis
from ddpg_control.control.joint.robot import JointRobot
from ddpg_control.loops.catalogue import find_loop
from ddpg_control.recordings.joint_run import extract_joint_run, is_joint_run, is_joint_topic
from ddpg_control.recordings.joint_signals import read_joint_response
from ddpg_control.recordings.signals import SignalOptions, Signals, is_csv, read_timed_bag


def analyze_generic_axis(path: Path, name: str, axis: Axis | None, signals: Signals) -> BagRun:
    value, setpoint, command = (signals[role] for role in ("value", "setpoint", "command"))
    run = measure_signals(
        name, axis or infer_axis(signals), value, setpoint, command, signals["guard"]
    )
    motions = {
        "moves at": value,
        "reaches": value._replace(values=value.integrate_held(value.time)),
    }
    response, description = fit_command_response(command, motions, min_range=0)
    facts = {
        "Value": f"{value.name}, {np.ptp(value.time):.1f} s",
        "Commands": command.name or "none",
    }
    fields = {"task": "one axis", "net_turn_deg": None, "value": value.name, "response": response}
    curves = [
        Curve(value.time, value.values, value.name, build_staircase(setpoint, value, "setpoint"))
    ]
    curves += filter(None, [build_staircase(command, value, command.name)])
    run = replace(run, command_response=description, overview=curves)
    return add_metadata(run, path, signals, value, setpoint, command, facts, fields)


def analyze_joint(path: Path, choices: SignalOptions, name: str, robot: JointRobot) -> BagRun:
    """Read a launch's bag by its own description, and any other recording as `robot`'s joint."""
    may_be_run = not (choices.requested_names or is_csv(path))
    if may_be_run and is_joint_run(bag := read_timed_bag(path, is_joint_topic, [], choices)):
        return analyze_generic_axis(path, name, *extract_joint_run(bag, choices))
    signals = read_joint_response(path, choices, robot.joint)
    return analyze_generic_axis(path, name, find_loop(robot=robot).axis, signals)
