import shutil
from dataclasses import replace

import numpy as np
import pytest

import ddpg_control
from ddpg_control.cli.bags import identify_robot
from ddpg_control.errors import InputError
from ddpg_control.learning.servo import gradients, residual_fit
from ddpg_control.learning.servo.episodes import Scenario
from ddpg_control.learning.servo.roles import ROLLOUT_COUNT
from ddpg_control.learning.servo.trainer import ServoTrainer
from ddpg_control.models.servo.network import create_history
from ddpg_control.sim.servo.plant import MujocoArm

TUNED_NAMES = "feedforward", "ddpg"


def track_reference(controller, plant, reference, preview_steps):
    position, errors = plant.reset(reference[0]), []
    for step, setpoint in enumerate(reference[:-20]):
        errors.append(setpoint - position)
        window = reference[step : step + 1 + preview_steps]
        position = plant.step(controller.compute_command(window, position))
    return np.sqrt(np.mean(np.square(errors)))


def test_autotune_recommends_a_controller_and_reports_it(tuned_arm):
    directory, result = tuned_arm
    assert ddpg_control.load_controller(directory).name == result["recommended"] != "direct"
    assert result["verdict"].split(". ")[0] in (directory / "report.html").read_text()


def test_model_predicts_new_motion_from_commands_alone(tuned_arm, two_joint_arm, sample_sines):
    plant, commands = MujocoArm(two_joint_arm), sample_sines(300, 7)
    positions = np.array([plant.reset(commands[0]), *map(plant.step, commands[:-1])])
    simulated = ddpg_control.load_model(tuned_arm[0] / "robot.yaml").simulate(
        commands, positions[0]
    )
    assert np.std(simulated - positions) < 0.1 * np.std(commands - positions)


@pytest.mark.parametrize(("preview_steps", "advantage"), [(20, 8), (2, 6), (0, 4)])
def test_controllers_beat_direct_in_mujoco(
    tuned_arm, two_joint_arm, sample_sines, preview_steps, advantage
):
    plant, reference = MujocoArm(two_joint_arm), sample_sines(200, 8)
    direct, *tuned = (
        track_reference(
            ddpg_control.load_controller(tuned_arm[0], x), plant, reference, preview_steps
        )
        for x in ("direct", *TUNED_NAMES)
    )
    assert max(tuned) < direct / advantage


@pytest.mark.parametrize("name", TUNED_NAMES)
def test_commands_keep_the_limits_under_arbitrary_positions(tuned_arm, name):
    controller, rng = ddpg_control.load_controller(tuned_arm[0], name), np.random.default_rng(0)
    lower, upper, max_offset, max_change = controller.limits
    reference = (1.5 + np.cumsum(rng.uniform(-0.08, 0.08, (200, 2)), axis=0)).clip(lower, upper)
    commands = np.array(
        [
            controller.compute_command(reference[k : k + rng.integers(1, 30)], rng.normal(0, 3, 2))
            for k in range(len(reference))
        ]
    )
    assert (abs(commands - reference) <= max_offset + 1e-12).all()
    assert (abs(np.diff(commands, axis=0)) <= max_change + 1e-12).all()
    assert ((lower <= commands) & (commands <= upper)).all()


@pytest.mark.parametrize("name", TUNED_NAMES)
def test_nothing_winds_up_against_an_obstacle(tuned_arm, name):
    controller, setpoint = ddpg_control.load_controller(tuned_arm[0], name), np.array([0.3, 0.9])
    commands = np.array([controller.compute_command(setpoint, setpoint - 0.04) for _ in range(300)])
    assert commands[-1] == pytest.approx(commands[100], abs=1e-3)
    assert (commands[-1] - commands[0] < 0.08).all()


@pytest.mark.parametrize("name", TUNED_NAMES)
def test_pose_terms_vanish_outside_the_logged_poses(tuned_arm, name):
    controller = ddpg_control.load_controller(tuned_arm[0], name)
    inside, outside = np.array([0.6, 1.0]), np.array([-1.5, -1.5])
    assert controller.compute_command(outside, outside) == pytest.approx(outside)
    controller.reset()
    assert (controller.compute_command(inside, inside) < inside - 0.01).all()


@pytest.mark.parametrize("name", TUNED_NAMES)
def test_restart_does_not_drop_a_loaded_arm(tuned_arm, two_joint_arm, name):
    controller, plant = ddpg_control.load_controller(tuned_arm[0], name), MujocoArm(two_joint_arm)
    plant.model.body("tool").mass += 0.15
    held = position = plant.reset(plant.home)
    controller.reset(plant.home)
    assert controller.compute_command(held, held) == pytest.approx(plant.home)
    for _ in range(50):
        position = plant.step(controller.compute_command(held, position))
        assert position == pytest.approx(held, abs=2.1 * two_joint_arm.mjcf.resolution)


def test_invalid_input_leaves_the_state_unchanged(tuned_arm):
    first, second = (ddpg_control.load_controller(tuned_arm[0], "ddpg") for _ in range(2))
    for reference, position in ([0, np.nan], [0, 0]), ([0, 0, 0], [0, 0]), ([0, 0], [0, np.inf]):
        with pytest.raises(InputError):
            first.compute_command(reference, position)
    commands = [each.compute_command([0.3, 0.9], [0.31, 0.9]).tolist() for each in (first, second)]
    assert commands[0] == commands[1]


def test_controller_refuses_another_period(tuned_arm, tmp_path):
    path = shutil.copytree(tuned_arm[0], tmp_path / "copy") / "robot.yaml"
    path.write_text(path.read_text().replace("period: 0.02", "period: 0.01"))
    with pytest.raises(InputError, match="restore the period"):
        ddpg_control.load_controller(path.parent, "feedforward")


def test_identify_marks_an_unexplained_vibration_as_a_poor_fit(
    tmp_path, sample_sines, monkeypatch, capsys
):
    monkeypatch.setattr(residual_fit, "UPDATE_COUNT", 2)
    commands = sample_sines(600, 1)
    positions = commands + 0.03 * np.sin(0.37 * np.arange(600))[:, None]
    rows = np.column_stack([0.02 * np.arange(600), commands, positions])
    header = "time,a_command,b_command,a_position,b_position"
    np.savetxt(tmp_path / "log.csv", rows, "%.6f", ",", header=header, comments="")
    identify_robot([tmp_path / "log.csv"], tmp_path / "robot.yaml")
    assert "Poor fit" in capsys.readouterr().out
    with pytest.raises(InputError, match="marked as a poor fit"):
        ddpg_control.load_controller(tmp_path, "direct")


def test_rollout_gradient_matches_finite_differences(tuned_arm, two_joint_arm, monkeypatch):
    monkeypatch.setattr(gradients, "DEAD_ZONE_SLOPE", 0.0)
    model = ddpg_control.load_model(tuned_arm[0] / "robot.yaml")
    zeros = np.zeros((2, 1))
    effects = {"load_friction": zeros + 0.3, "max_acceleration": zeros + 10 * model.period**2}
    model = replace(model, parameters=model.parameters._replace(**effects))
    scenario = Scenario(model, model.residual.scales, two_joint_arm.limits, zeros, zeros)
    trainer, rng = ServoTrainer(scenario, zeros + 1, 0), np.random.default_rng(0)
    actor = trainer.create_actor()
    actor.layers[-1][0][:] *= 10
    state = trainer._rng.bit_generator.state

    def simulate_window():
        trainer._rng.bit_generator.state = state
        trainer.start_episode(0)
        return trainer.simulate_window(0)

    linear = trainer.backpropagate_window(simulate_window(), create_history((2, ROLLOUT_COUNT)))
    for weights, gradient in (trainer.weights, linear), (actor.mlp.flat, actor.gradient):
        change, costs = 2e-4 * gradient / np.linalg.norm(gradient), []
        change *= rng.uniform(0, 2, change.shape)
        for factor in 1, -2:
            weights += factor * change
            costs.append(trainer.compute_costs(simulate_window())[0].sum())
        weights += change
        assert (costs[0] - costs[1]) / 2 == pytest.approx((gradient * change).sum(), rel=0.05)
