"""The control law of ros2_control's `pid_controller`, for which its gains are tuned.

It has one reference interface. Unlike our PID, it differentiates the error without a filter, knows
nothing of gravity or friction, and adds its feed-forward after clamping.
"""

from typing import Any

import numpy as np
from pydantic import Field

from ddpg_control.control.controller import Measurement
from ddpg_control.control.joint.robot import JointRobot
from ddpg_control.control.joint.setup import JointSetup
from ddpg_control.models.rigid import clip_magnitude
from ddpg_control.schema import Schema


class Ros2ControlGains(Schema):
    p: float = Field(gt=0)
    i: float = Field(0.0, ge=0)
    d: float = Field(0.0, ge=0)
    i_clamp: float = Field(gt=0, description="The integral's limit, either way")
    feedforward_gain: float = Field(0.0, ge=0, description="Times the setpoint")
    tracking_time_constant: float = Field(
        0.0, ge=0, description="Of back-calculation; 0 stands for conditional integration"
    )


GAINS = tuple(Ros2ControlGains.model_fields)


def compute_feedback_limit(setup: JointSetup, feedforward_gain: float) -> float:
    """Return `u_clamp_max`: `max_command` minus the feed-forward at `max_velocity`."""
    return setup.max_command - feedforward_gain * setup.max_velocity


def compute_command(
    setup: JointSetup, gains: np.ndarray, state: Any, measurement: Measurement, _: float
) -> float:
    """u = feedforward·setpoint + clip(p·e + I + d·Δe/Δt). The integral I then takes its step.

    It starts as if it had been holding the joint, with no error. `gains` is in the order of
    `GAINS`, followed by `compute_feedback_limit`.
    """
    p, i, d, i_clamp, tracking_s = gains[0], gains[1], gains[2], gains[3], gains[5]
    error, period = measurement.error, setup.period
    if not state["started"]:
        state["integral"] = clip_magnitude(
            measurement.applied - gains[4] * measurement.rate, i_clamp
        )
        state["last"], state["started"] = 0.0, True
    requested = p * error + state["integral"] + d * (error - state["last"]) / period
    command, integral_rate = clip_magnitude(requested, gains[6]), i * error
    if tracking_s > 0 and i > 0:
        integral_rate += (command - requested) / tracking_s
    elif command != requested and error * requested > 0:
        integral_rate = 0.0
    state["integral"], state["last"] = (
        clip_magnitude(state["integral"] + period * integral_rate, i_clamp),
        error,
    )
    return command + gains[4] * (measurement.rate + error)


def build_parameters(
    robot: JointRobot, setup: JointSetup, gains: Ros2ControlGains
) -> dict[str, Any]:
    """A controller manager's parameter file, with one `pid_controller` for this joint."""
    joint = robot.joint
    name, rate = "".join(c if c.isalnum() else "_" for c in joint.name), round(1 / robot.period)
    name = f"{name}_pid" if name[0].isalpha() else f"pid_{name}"
    max_feedback = float(f"{compute_feedback_limit(setup, gains.feedforward_gain):.6g}")
    joint_gains: dict[str, Any] = gains.model_dump(include={"p", "i", "d", "feedforward_gain"})
    joint_gains |= {"u_clamp_max": max_feedback, "u_clamp_min": -max_feedback}
    joint_gains |= {"i_clamp_max": gains.i_clamp, "i_clamp_min": -gains.i_clamp}
    joint_gains["antiwindup_strategy"] = "conditional_integration"
    if gains.tracking_time_constant:
        joint_gains["antiwindup_strategy"] = "back_calculation"
        joint_gains["tracking_time_constant"] = gains.tracking_time_constant
    block = {
        "update_rate": rate,
        "dof_names": [joint.name],
        "command_interface": joint.command,
        "reference_and_state_interfaces": [joint.controls],
        **({"enable_feedforward": True} if gains.feedforward_gain else {}),
        "gains": {joint.name: joint_gains},
    }
    manager = {name: {"type": "pid_controller/PidController"}}
    return {"controller_manager": {"ros__parameters": manager}, name: {"ros__parameters": block}}
