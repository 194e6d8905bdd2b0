"""The learned residual, and the policy whose gradient passes through the model."""

import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ddpg_control
from ddpg_control.analysis.run import Run
from ddpg_control.control.robot import ResidualFile, Robot, TurningModel
from ddpg_control.control.robot_file import load_robot
from ddpg_control.errors import InputError
from ddpg_control.learning.rollout import cost
from ddpg_control.learning.rollout.residual_fit import MAX_ERROR_RATIO
from ddpg_control.learning.rollout.settings import RolloutSettings
from ddpg_control.learning.rollout.trainer import RolloutTrainer
from ddpg_control.loops.catalogue import find_loop
from ddpg_control.models.history import (
    HISTORY_SIZE,
    compute_blends,
    compute_histories,
    linearize_history,
    update_history,
)
from ddpg_control.models.residual import Residual
from ddpg_control.policy.onnx_export import to_onnx
from ddpg_control.policy.policy import Policy
from ddpg_control.recordings.signals import SignalOptions
from ddpg_control.sim.axis_environment import record_response
from ddpg_control.sim.residual_file import load_residual, save_residual
from ddpg_control.tuning.identify.output import write_page, write_robot
from ddpg_control.tuning.identify.procedure import identify_recording
from ddpg_control.workflows.identify import add_learned_model
from ddpg_control.workflows.policy_training import plan_training

MODEL = TurningModel(gain=0.9, lag_s=0.2, delay_s=0.05)
ROBOT = Robot(max_yaw_rate=2, max_yaw_accel=4, max_speed=0, model=MODEL)
BOAT_LIMITS = Robot(max_yaw_rate=1, max_yaw_accel=4)


def add_random_residual(robot, directory):
    rng = np.random.default_rng(0)
    weights = rng.normal(0, 0.4, (4, 5, 8)), rng.normal(0, 0.4, (4, 8, 1))
    arrays = rng.normal(0, 0.3, (HISTORY_SIZE, 5)), *weights
    features, *weights = (each.astype(np.float32) for each in arrays)
    save_residual(Residual(4.0, 0.2, features, tuple(weights)), directory / "residual")
    return robot.model_copy(update={"learned_model": ResidualFile(file=directory / "residual")})


def simulate_boat(seed, sample_count=1200):
    """Quadratic thrust against quadratic drag. Returns the commands and the headings."""
    rng, rate, heading, headings = np.random.default_rng(seed), 0.0, 0.0, []
    levels = rng.uniform(-1, 1, sample_count)
    commands = np.repeat(levels, rng.integers(4, 25, sample_count))[:sample_count]
    for command in commands:
        headings.append(heading + rng.normal(0, 3e-4))
        for _ in range(5):
            rate += 0.01 * (command + 3 * command * abs(command) - 2 * rate - 2 * rate * abs(rate))
            heading += 0.01 * rate
    return commands, np.array(headings)


def write_log(path, commands, headings):
    table = np.column_stack([0.05 * np.arange(len(commands)), headings, commands])
    np.savetxt(path, table, delimiter=",", header="time,heading,command", comments="")
    return path


@given(st.integers(0, 2**16), st.floats(1, 30))
def test_the_linear_form_of_a_history_equals_its_update(seed, max_time_constant):
    signals = np.random.default_rng(seed).normal(size=(12, 5))
    blends, history = compute_blends(max_time_constant), np.full(HISTORY_SIZE, np.nan)
    for k, expected in enumerate(compute_histories(blends, signals)):
        update_history(history, blends, tuple(signals[k]), k > 0)
        assert history == pytest.approx(expected)


@given(st.floats(-0.3, 0.3), st.floats(-0.2, 0.2), st.sampled_from([-1, 0, 1]), st.floats(1, 4))
def test_the_cost_gradients_are_its_slopes(error, change, direction, scale):
    tolerances, step = find_loop(robot=ROBOT).axis.tolerances, 1e-7
    errors = error + step * np.array([0, 1, -1, 0, 0])
    changes = change + step * np.array([0, 0, 0, 1, -1])
    value, *gradients = cost.compute_cost(tolerances, errors, changes, 0.5, direction, scale)
    slopes = (value[1::2] - value[2::2]) / (2 * step)
    assert [each[0] for each in gradients] == pytest.approx(slopes, rel=1e-3, abs=0.02)


def test_the_rollout_gradient_equals_autograd(tmp_path):
    """The reference is a linear plant in torch, with the residual, the delay and the limits."""
    torch = pytest.importorskip("torch")
    loop = find_loop(robot=add_random_residual(ROBOT, tmp_path))
    trainer = RolloutTrainer(loop, RolloutSettings(horizon=12), None, seed=0)
    trainer.actor.mlp.layers[-1][0][:] *= 100
    inputs, episodes, design = trainer.episodes.begin_window(), trainer.episodes, trainer.design
    plants = type(episodes.plants)(*(torch.tensor(each) for each in episodes.plants))
    observation = torch.tensor(episodes.sensed.observation)
    window = trainer.simulate_window(inputs)
    trainer.backpropagate_window(window, critic_weight=0.0, is_regularized=False)

    def to_tensors(arrays):
        return [torch.tensor(np.array(each, float)) for each in arrays]

    residual, period = loop.model.residual, loop.period
    actor = [w[0].requires_grad_() for w in to_tensors(w for w, _ in trainer.actor.mlp.layers)]
    features, gains, carry = to_tensors([design.features, design.gains, design.carry])
    first, *members = to_tensors([residual.features, *residual.weights])
    members = [each[:2].repeat_interleave(len(observation) // 2, dim=0) for each in members]
    policy_filter = to_tensors(linearize_history(design.spec.blends))
    plant_filter = to_tensors(linearize_history(residual.blends))
    (heading, rate), commands, history = plants.state.T, plants.commands, plants.history
    gain, lag_s, total = plants.parameters[:, 0], plants.parameters[:, 1] + 1e-6, 0.0
    for step, row in enumerate(torch.tensor(inputs)):
        x = gains * torch.tanh(observation @ features)
        for weights in actor:
            x = torch.tanh(x @ weights)
        command = (observation @ carry + design.scale * x[:, 0]).clip(-2, 2)
        change = command - commands[:, 0]
        commands = torch.column_stack([command, commands[:, :-1]])
        signals = torch.column_stack([heading.sin(), heading.cos(), 0 * rate, rate, command])
        history = history @ plant_filter[0] + signals @ plant_filter[1]
        x = torch.tanh(history @ first)[:, None]
        for weights in members:
            x = torch.tanh(x @ weights)
        steady = gain * (commands * plants.delay_weights).sum(1) + residual.scale * x[:, 0, 0]
        decay = torch.exp(-period / lag_s)
        heading = heading + steady * period + (rate - steady) * lag_s * (1 - decay)
        rate = steady + (rate - steady) * decay
        error = row[:, 0] - heading
        slopes = to_tensors(each[step] for each in window.cost[1:])
        total += trainer.discounts[step, 0] * (slopes[0] * error + slopes[1] * change).sum()
        sensed = error - row[:, 2]
        sensed = (sensed + math.pi) % math.tau - math.pi
        sensed = sensed - sensed.clip(-design.spec.dead_zone, design.spec.dead_zone)
        signals = torch.column_stack([sensed, row[:, 1], 0 * rate, rate + row[:, 3], command])
        observation = observation @ policy_filter[0] + signals @ policy_filter[1]
    expected = torch.cat([each.ravel() for each in torch.autograd.grad(total, actor)]).numpy()
    assert heading.detach().numpy() == pytest.approx(episodes.plants.state[:, 0], abs=1e-5)
    assert np.linalg.norm(trainer.actor.gradient[0] - expected) < 1e-3 * np.linalg.norm(expected)


@pytest.mark.long
def test_a_trained_policy_settles_and_runs_alike_compiled_stepwise_and_exported(tmp_path):
    loop, settings = find_loop(robot=ROBOT), RolloutSettings(iterations=120)
    trainer = RolloutTrainer(loop, settings, None, seed=0)
    for iteration in range(settings.iterations):
        trainer.run_iteration(iteration)
    trainer.export_policy().save(tmp_path / "policy")
    loop.check_policy(policy := Policy.load(tmp_path / "policy"), "policy")
    controller = loop.create_policy_controller(policy)
    summary = Run("", loop.simulate_responses(controller, loop.list_trials())).summary
    assert not summary.unsettled
    assert summary.settling_s < 2.0
    assert to_onnx(policy)  # It raises unless the graph gives the controller's commands.

    learned = find_loop(robot=add_random_residual(ROBOT, tmp_path))
    trials = learned.list_trials()[::7]
    for trial, compiled in zip(trials, learned.simulate_responses(controller, trials), strict=True):
        stepwise = record_response(controller, learned.create_environment(trial), learned.axis)
        assert stepwise.command == pytest.approx(compiled.command, abs=1e-4)


@pytest.mark.long
def test_identify_learns_what_the_parametric_model_misses_from_two_recordings(tmp_path):
    paths = [write_log(tmp_path / f"{seed}.csv", *simulate_boat(seed, 600)) for seed in (0, 1)]
    fit = add_learned_model(identify_recording(paths, SignalOptions(), "boat", BOAT_LIMITS))
    assert not fit.fit_warnings
    assert fit.sampled_motion.is_valid.sum() > 900
    write_robot(fit, tmp_path / "boat.yaml")
    write_page(fit, tmp_path / "boat.html")
    assert "learned model" in (tmp_path / "boat.html").read_text()

    learned = ddpg_control.load_model(tmp_path / "boat.yaml")
    runs = [simulate_boat(seed, 60) for seed in range(2, 12)]
    learned_error, parametric_error = (
        np.mean([abs(model.simulate(commands) - headings) for commands, headings in runs])
        for model in (learned, replace(learned, residual=None))
    )
    assert learned_error < MAX_ERROR_RATIO * parametric_error

    robot = load_robot(tmp_path / "boat.yaml")
    robot.learned_model.file.unlink()
    with pytest.raises(InputError, match=r"boat\.model\.safetensors is missing"):
        ddpg_control.load_model(tmp_path / "boat.yaml")


def test_nothing_is_learned_of_a_robot_that_obeys_the_model(tmp_path):
    commands = simulate_boat(0)[0]
    headings = find_loop(robot=ROBOT).model.simulate(commands)
    headings += np.random.default_rng(0).normal(0, 1e-3, len(headings))
    path = write_log(tmp_path / "log.csv", commands, headings)
    fit = add_learned_model(identify_recording([path], SignalOptions(), "robot", BOAT_LIMITS))
    assert not fit.fit_warnings
    assert fit.residual is None


def test_a_residual_of_the_wrong_sizes_is_refused(tmp_path):
    weights = np.zeros((4, 6, 1), np.float32)
    save_residual(Residual(4.0, 1.0, np.zeros((HISTORY_SIZE, 5)), (weights,)), tmp_path / "file")
    with pytest.raises(InputError, match="layer sizes do not match"):
        load_residual(ResidualFile(file=tmp_path / "file"))


def test_the_settings_select_the_kind_of_training(tmp_path):
    learned = add_random_residual(ROBOT, tmp_path)
    assert plan_training(ROBOT, None, {}).rollout is None
    assert plan_training(ROBOT, None, {"horizon": 8}).rollout.horizon == 8
    assert plan_training(learned, None, {"steps": 60}).rollout is None
    plain = plan_training(learned, None, {"horizon": 0})
    assert (plain.rollout, list(plain.config.methods)) == (None, ["small_sample"])
    with pytest.raises(InputError, match="horizon is a setting of training through the model"):
        plan_training(learned, "ddpg", {"horizon": 8})
