"""Checks that the real-time graph holds 100 Hz on a simulated arm of seven joints."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from rosbags.highlevel import AnyReader

from campaigns.report import report_and_exit
from ddpg_control.control.servo.excitation import create_excitation
from ddpg_control.control.servo.robot import EXAMPLE_ARM_FILE, ArmRobot
from ddpg_control.control.servo.trajectory import Trajectory
from ddpg_control.files import read_yaml, write_yaml
from ddpg_control.recordings.cdr import read_stamp
from ddpg_control.sim.servo.plant import MujocoArm
from tests.support.graphs import Graph, build_launch_command, isolate_program

PERIOD, MEASUREMENT_S = 0.01, 15.0
MIN_RATE_HZ, MAX_LATENCY_S = 99.0, PERIOD
"""The latency is the 99th percentile, from a measurement to its command."""


def write_robot(directory):
    """Write the example arm with a seventh joint in its upper arm, and return its robot file."""
    model, pitch = EXAMPLE_ARM_FILE.with_suffix(".xml").read_text(), '<joint name="elbow"'
    model = model.replace(pitch, f'<joint name="arm_roll" axis="0 0 1" range="-2 2"/>{pitch}')
    model = model.replace("</actuator>", '<position joint="arm_roll"/></actuator>')
    (directory / "servo_arm.xml").write_text(model.replace('qpos="0 0.3', 'qpos="0 0.3 0'))
    robot = read_yaml(EXAMPLE_ARM_FILE)
    joints = [*robot["joints"], robot["joints"][0] | {"name": "arm_roll"}]
    write_yaml(directory / "arm.yaml", robot | {"period": PERIOD, "joints": joints})
    return directory / "arm.yaml"


def tune_robot(directory):
    """Simulate the excitation, run autotune on its log, and return the tuned robot file."""
    robot_file, log_file, out = write_robot(directory), directory / "log.csv", directory / "tuned"
    robot, times = ArmRobot.load(robot_file), np.arange(0, 60, PERIOD)
    plant = MujocoArm(robot)
    waypoints = create_excitation(robot, plant.home, np.full(len(robot.joints), 0.8), 60, seed=0)
    commands = Trajectory(waypoints).sample_positions(times)
    positions = [plant.measure_position(), *map(plant.step, commands[:-1])]
    names = [f"{name}_{field}" for field in ("command", "position") for name in robot.names]
    table, header = np.column_stack([times, commands, positions]), ",".join(["time", *names])
    np.savetxt(log_file, table, "%.6f", ",", header=header, comments="")
    arguments = ["autotune", log_file, "--robot", robot_file, "--out", out]
    subprocess.run([sys.executable, "-m", "ddpg_control", *arguments], check=True)
    return out / "robot.yaml"


def read_command_times(bag):
    """Return the measurement's stamp and the time of recording of each command while driving, s."""
    with AnyReader([bag]) as reader:
        times = {"reference": {}, "applied": {}}
        for connection, log_time, raw in reader.messages():
            if (name := connection.topic.rpartition("/")[2]) in times:
                times[name].setdefault(read_stamp(raw), log_time)
    return (
        np.transpose([item for item in times["applied"].items() if item[0] in times["reference"]])
        / 1e9
    )


def main(
    policy: str = "ddpg",
    robot: Annotated[
        Path | None, typer.Option(help="A tuned robot file; else one is made.")
    ] = None,
):
    """Run `scenario:=track` in real time, and report the rate, the latency and the CPU time."""
    directory = Path(tempfile.mkdtemp(prefix="rate-"))
    with isolate_program():
        robot = robot or (write_robot if policy == "direct" else tune_robot)(directory)
        command = build_launch_command(
            "control", robot=robot.absolute(), policy=policy, realtime="true", bag="bag"
        )
        graph = Graph(command, directory)
        try:
            graph.wait_for_output(f"guard] {policy}")
            nodes = graph.nodes()
            start_times = {name: sum(node.cpu_times()[:2]) for name, node in nodes.items()}
            time.sleep(MEASUREMENT_S)
            cpu_s = {name: sum(nodes[name].cpu_times()[:2]) - start_times[name] for name in nodes}
            exit_status = graph.wait()
        finally:
            graph.kill()
    stamps, log_times = read_command_times(directory / "bag")
    rate_hz = (len(stamps) - 1) / (stamps[-1] - stamps[0])
    median_s, latency_s = np.percentile(log_times - stamps, (50, 99))
    summary = [
        f"{rate_hz:.1f} commands/s; longest interval {1000 * np.diff(log_times).max():.0f} ms",
        f"latency: median {1000 * median_s:.1f} ms, 99th percentile {1000 * latency_s:.1f} ms",
        *(f"{name:<18}{used_s / MEASUREMENT_S:>5.0%} of a core" for name, used_s in cpu_s.items()),
    ]
    checks = {
        f"fewer than {MIN_RATE_HZ:g} commands/s": rate_hz < MIN_RATE_HZ,
        f"a latency above {MAX_LATENCY_S:g} s": latency_s > MAX_LATENCY_S,
        f"a fault:\n{graph.output}": exit_status or "takeover" in graph.output,
    }
    report_and_exit(summary, [message for message, has_failed in checks.items() if has_failed])
