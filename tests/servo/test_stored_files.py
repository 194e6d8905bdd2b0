from pathlib import Path

import numpy as np
import pytest

import ddpg_control

DIRECTORY = Path(__file__).parents[1] / "samples" / "servo_format_1"
TABLE = np.loadtxt(DIRECTORY / "commands.csv", delimiter=",", skiprows=1)
REFERENCES, POSITIONS, *COMMANDS = np.hsplit(TABLE, 4)


def test_stored_model_predicts_the_same_positions():
    model = ddpg_control.load_model(DIRECTORY / "robot.yaml")
    assert model.simulate(REFERENCES, REFERENCES[0]) == pytest.approx(POSITIONS, abs=1e-6)


@pytest.mark.parametrize(("name", "index"), [("feedforward", 0), ("ddpg", 1)])
def test_stored_controller_returns_the_same_commands(name, index):
    controller = ddpg_control.load_controller(DIRECTORY, name)
    commands = [controller.compute_command(REFERENCES[k:], x) for k, x in enumerate(POSITIONS)]
    assert np.array(commands) == pytest.approx(COMMANDS[index], abs=1e-5)
