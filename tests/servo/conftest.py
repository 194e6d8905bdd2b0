"""Two joints of the example arm, tuned once with few iterations."""

import json
from contextlib import redirect_stdout
from io import StringIO

import numpy as np
import pytest

from ddpg_control.cli.autotune import autotune_robot
from ddpg_control.control.servo.robot import ArmRobot
from ddpg_control.files import write_yaml
from ddpg_control.learning.servo import residual_fit, trainer
from ddpg_control.sim.servo.plant import MujocoArm


@pytest.fixture(scope="package")
def two_joint_arm():
    robot = ArmRobot.load()
    return robot.model_copy(update={"joints": robot.joints[1:3]})


@pytest.fixture(scope="package")
def sample_sines():
    def sample(step_count, seed):
        rng, time = np.random.default_rng(seed), 0.02 * np.arange(step_count)[:, None]
        waves = 0.22 * np.sin(rng.uniform(0.5, 5, (4, 1, 2)) * time).sum(axis=0)
        return [0.3, 0.9] + waves * np.sin(np.pi / 2 * time.clip(max=1)) ** 2

    return sample


@pytest.fixture(scope="package")
def tuned_arm(tmp_path_factory, two_joint_arm, sample_sines):
    """The output directory and the JSON result of `autotune` on two CSV files."""
    directory, plant = tmp_path_factory.mktemp("arm"), MujocoArm(two_joint_arm)
    columns = [f"{name}_{kind}" for kind in ("command", "position") for name in two_joint_arm.names]
    paths = [directory / "first.csv", directory / "second.csv"]
    for seed, path in enumerate(paths):
        commands = sample_sines(626, seed)
        positions = [plant.reset(commands[0]), *map(plant.step, commands[:-1])]
        rows = np.column_stack([0.02 * np.arange(len(commands)), commands, positions])
        np.savetxt(path, rows, "%.6f", ",", header=",".join(["time", *columns]), comments="")
    limits = two_joint_arm.model_dump(mode="json", include={"period", "joints"})
    write_yaml(directory / "arm.yaml", limits)
    with pytest.MonkeyPatch.context() as patch, redirect_stdout(StringIO()) as output:
        patch.setattr(residual_fit, "UPDATE_COUNT", 40)
        for name in "FEEDFORWARD_ITERATIONS", "POLICY_ITERATIONS", "POOL_WINDOWS":
            patch.setattr(trainer, name, 28)
        autotune_robot(paths, directory / "tuned", directory / "arm.yaml", as_json=True)
    return directory / "tuned", json.loads(output.getvalue())
