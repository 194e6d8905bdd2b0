"""Inputs of any size for `scaling`: recordings of step tests, and Nav2 parameter files."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ddpg_control.control.controller import Controller
from ddpg_control.control.robot import Robot
from ddpg_control.loops.catalogue import find_loop
from ddpg_control.loops.joint.trials import create_trial, find_workspace
from ddpg_control.sim.axis_environment import AxisEnvironment
from ddpg_control.sim.joint.environment import create_joint_environment
from tests.support import synthetic
from tests.support.joints import ARM, create_joint, write_csv

BASE = {
    "max_yaw_rate": 2.0,
    "max_yaw_accel": 4.0,
    "model": {"gain": 0.8, "lag_s": 0.2, "delay_s": 0.1, "accel_limit": 2.5},
}
NAV2_ROBOT = """\
NAME/bt_navigator:
  ros__parameters: {odom_topic: odom}
NAME/controller_server:
  ros__parameters:
    controller_plugins: [Dwb, Mppi]
    Dwb:
      plugin: dwb_core::DWBLocalPlanner
      max_vel_theta: 2.5  # From the data sheet.
      acc_lim_theta: 3.2
      decel_lim_theta: -3.2
    Mppi:
      plugin: nav2_mppi_controller::MPPIController
      wz_max: 2.5
NAME/velocity_smoother:
  ros__parameters:
    max_velocity: [0.5, 0.0, 2.5]
    max_accel: [2.5, 0.0, 3.2]
NAME/local_costmap:
  ros__parameters:
""" + "".join(f"    layer_{k // 20}.setting_{k % 20}: {k}.0\n" for k in range(280))
"""About as long as Nav2's own example."""


def _simulate_steps(
    environment: AxisEnvironment, controller: Controller, setpoints: np.ndarray, period_count: int
) -> Iterator[tuple[float, ...]]:
    """The setpoint, the measured value and rate, and the command of each period."""
    for environment.setpoint in setpoints.tolist():
        for _ in range(period_count):
            measurement = environment.current.observation
            applied = environment.step(controller.command(measurement)).applied
            yield environment.setpoint, measurement.position, measurement.rate, applied


def _write_recordings(
    directory: Path, columns: dict[str, np.ndarray], rows: list[tuple], robot: dict
) -> None:
    write_csv(directory / "log.csv", columns)
    synthetic.write_mcap(directory / "log.mcap", rows)
    (directory / "limits.yaml").write_text(json.dumps(robot | {"model": None}))


def write_heading(directory: str, seconds: int, seed: int) -> None:
    """A base at 20 Hz under its PID, with a new setpoint every 4 s."""
    loop, rng = find_loop(robot=Robot.parse(BASE, "base")), np.random.default_rng(seed)
    environment = AxisEnvironment(loop.plant, loop.feedback, loop.list_trials(seed)[0])
    pid, period_count = (
        loop.create_baselines(loop.get_default_gains())["pid"],
        round(4 / loop.period),
    )
    samples = _simulate_steps(environment, pid, rng.uniform(-1.5, 1.5, seconds // 4), period_count)
    setpoint, heading, rate, command = np.array(list(samples)).T
    time = loop.period * np.arange(len(heading))
    columns = {"time": time, "setpoint": setpoint, "yaw": heading, "yaw_rate": rate}
    setpoints = zip(time[::period_count], setpoint[::period_count], strict=True)
    rows = synthetic.create_rows(
        time, heading, setpoints, zip(time, command, strict=True), rate=rate
    )
    _write_recordings(Path(directory), columns | {"cmd_yaw_rate": command}, rows, BASE)


def write_joint(directory: str, seconds: int, seed: int) -> None:
    """An elbow at 100 Hz under its cascade, with a new setpoint every 2 s."""
    loop, rng = find_loop(robot=create_joint()), np.random.default_rng(seed)
    environment = create_joint_environment(
        loop.plant, loop.setup, create_trial(loop.setup, 0.0, 0.5, 0.0, seed)
    )
    cascade = loop.create_baselines(loop.get_default_gains())["braking"]
    setpoints = rng.uniform(*find_workspace(loop.setup), seconds // 2)
    samples = np.array(
        list(_simulate_steps(environment, cascade, setpoints, round(2 / loop.period)))
    )
    time, types, rows = loop.period * np.arange(len(samples)), synthetic.load_typestore().types, []
    for time_s, (setpoint, position, velocity, command) in zip(time, samples, strict=True):
        header = synthetic.create_message("geometry_msgs/msg/PointStamped", time_s).header
        values = np.array([position]), np.array([velocity]), np.zeros(0)
        state = types["sensor_msgs/msg/JointState"](header, ["elbow"], *values)
        rows += [
            ("/joint_states", time_s, state),
            ("/elbow/setpoint", time_s, synthetic.create_scalar(setpoint)),
            ("/elbow/commands", time_s, synthetic.create_scalar(command)),
        ]
    columns = dict(zip(("setpoint", "position", "velocity", "command"), samples.T, strict=True))
    _write_recordings(Path(directory), {"time": time, **columns}, rows, ARM)


def write_nav2(directory: str, robots: int) -> None:
    """One file for a fleet, with each robot's nodes in its own namespace."""
    fleet = (NAV2_ROBOT.replace("NAME", f"robot_{k}") for k in range(robots))
    Path(directory, "nav2.yaml").write_text("".join(fleet))
    Path(directory, "robot.yaml").write_text(json.dumps(BASE))
