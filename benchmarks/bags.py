"""Input bags, and the deserialization loop that is the baseline of `analyze`."""

import math
import struct
from pathlib import Path

import numpy as np
from rosbags.rosbag2 import Reader, StoragePlugin, Writer

from tests.support import synthetic

RATE_HZ, CYCLE_S = 100, 20


def write_long_bag(path: str, seconds: int) -> None:
    """Write IMU and odometry of a sinusoidal heading as uncompressed MCAP, ROS's default."""
    store, phases = (
        synthetic.load_typestore(),
        np.linspace(0, math.tau, RATE_HZ * CYCLE_S, endpoint=False),
    )
    noise = np.random.default_rng(0).normal(0, 1e-3, len(phases))
    cycle = []
    for yaw, rate in zip(np.sin(phases) + noise, np.cos(phases) * math.tau / CYCLE_S, strict=True):
        pair = (
            synthetic.create_imu(0, synthetic.to_quaternion(yaw), (0, 0, rate)),
            synthetic.create_odometry(0, yaw, rate),
        )
        cycle.append([bytes(store.serialize_cdr(each, each.__msgtype__)) for each in pair])
    with Writer(Path(path), version=8, storage_plugin=StoragePlugin.MCAP) as writer:
        topics = {"/imu": synthetic.IMU, "/odom": synthetic.ODOMETRY}
        connections = [writer.add_connection(*topic, typestore=store) for topic in topics.items()]
        for index in range(seconds * RATE_HZ):
            log_time_ns = synthetic.EPOCH * 10**9 + index * 10**9 // RATE_HZ
            stamp = struct.pack("<iI", *divmod(log_time_ns, 10**9))
            for connection, data in zip(connections, cycle[index % len(cycle)], strict=True):
                writer.write(connection, log_time_ns, data[:4] + stamp + data[12:])


def write_excitation_bag(path: str) -> None:
    """Write a minute of the car's excitation scenario."""
    from ddpg_control.control.excitation import create_excitation
    from ddpg_control.control.robot import Robot
    from ddpg_control.sim.ground_robot import create_plant
    from ddpg_control.sim.plant import Condition

    robot = Robot.load()
    plant, commands = create_plant(robot), create_excitation(robot, 0)
    readings = [plant.reset(Condition(), 0), *(plant.step(each, 0) for each in commands[:-1])]
    heading, rate, *_ = np.transpose(readings)
    time = robot.period * np.arange(len(commands))
    rows = synthetic.create_rows(
        time, heading, commands=zip(time, commands, strict=True), rate=rate
    )
    synthetic.write_mcap(Path(path), rows)


def deserialize_bag(path: str) -> None:
    store = synthetic.load_typestore()
    with Reader(path) as reader:
        for connection, _, data in reader.messages():
            store.deserialize_cdr(data, connection.msgtype)
