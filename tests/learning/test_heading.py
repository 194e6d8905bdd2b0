"""The heading task, and the methods of its recipe."""

from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import ddpg_control
from ddpg_control.analysis.scoring import score
from ddpg_control.control.robot import Mjcf, Robot
from ddpg_control.learning.config import resolve_config
from ddpg_control.learning.methods.setpoints import SetpointRelabeler
from ddpg_control.learning.methods.stillness import JitterLoss
from ddpg_control.learning.runs.training import Training
from ddpg_control.policy.observation import COMMANDS, ERROR, PolicyController
from ddpg_control.policy.policy import SHIPPED_POLICY_DIRECTORY
from ddpg_control.tuning.settling_limit import compute_optimal_times

SHIPPED_POLICY = ddpg_control.load_policy(SHIPPED_POLICY_DIRECTORY / "heading.safetensors")


def train_heading(robot=None, init=None, method="model_free", **overrides) -> Training:
    training = Training(resolve_config("heading", method, robot, overrides), [0])
    if init:
        training.initialize_from(init)
    while not training.is_finished():
        training.run_round()
    return training


@pytest.mark.filterwarnings("ignore:.*symmetric and normalized")
def test_the_car_is_a_gymnasium_task_that_the_shipped_policy_solves():
    env = gymnasium.make("ddpg_control/CarHeading-v0")
    check_env(env.unwrapped, skip_render_check=True)
    observation, _ = env.reset(seed=3)
    initial_error, truncated = observation[ERROR], False
    while not truncated:
        observation, reward, _, truncated, _ = env.step(SHIPPED_POLICY.act(observation))
    assert abs(observation[ERROR]) < 0.01 < abs(initial_error)
    assert -0.1 < reward <= 0


def test_the_shipped_policy_is_near_time_optimal_and_within_tolerances():
    car = Robot.load()
    summary = score(PolicyController(SHIPPED_POLICY), car)
    assert not summary.faults
    assert summary.settling_s < 1.05 * np.mean(list(compute_optimal_times(car).values()))


def test_a_short_training_settles_every_step():
    training = train_heading(steps=1500)
    summary = score(PolicyController(training.export_policy()), Robot.load())
    assert summary.settling_s < 1.5
    observation = np.float32([0.02, 0.3, 0.2, 0.1, 0.0])
    assert training.export_policy().act(-observation) == pytest.approx(
        -training.export_policy().act(observation)
    )


def test_fine_tuning_starts_from_the_given_policy():
    released = ddpg_control.load_policy(
        Path(__file__).parents[1] / "samples/heading_v1.safetensors"
    )
    policy = train_heading(init=released, steps=60).export_policy()
    observation = np.float32([0.05, 0.3, 0.4, 0.3, 0.1])
    assert policy.act(observation) == pytest.approx(released.act(observation), abs=1e-5)


def test_setpoint_relabelling_preserves_the_dynamics():
    training = train_heading(steps=300, updates=0)
    replay, config = training.learner.replay, training.config
    original, relabelled = (replay.gather_rows(np.arange(300)[None]) for _ in range(2))
    SetpointRelabeler(config.robot, config.setpoints)(
        relabelled, replay, np.random.default_rng(0).random((1, 300, SetpointRelabeler.draw_count))
    )
    rotations = [
        np.sin((b.observation - b.next_observation)[..., ERROR]) for b in (original, relabelled)
    ]
    np.testing.assert_allclose(*rotations, atol=0.0031, rtol=0)
    assert np.array_equal(original.observation[..., 1:], relabelled.observation[..., 1:])
    assert (original.observation != relabelled.observation)[..., ERROR].mean() > 0.8
    requested = (
        relabelled.observation[..., COMMANDS] + config.robot.max_change * relabelled.action[..., 0]
    )
    np.testing.assert_allclose(
        requested.clip(-3, 3), relabelled.next_observation[..., COMMANDS], atol=1e-5
    )


def test_the_jitter_loss_reduces_command_noise():
    learner = train_heading(steps=30).learner
    rng, output = np.random.default_rng(0), learner.actor.layers[-1][0]
    output[:] = rng.normal(size=output.shape)
    (loss,) = (loss for loss in learner.losses if isinstance(loss, JitterLoss))
    rows = loss.sample_rows(
        learner, rng.random((1, learner.sampler.candidate_count, loss.draw_count))
    )

    def measure_jitter():
        return (rows[..., -1:] + 0.25 * np.tanh(learner.actor.forward(rows[..., :-1])[0])).std()

    assert measure_jitter() > 0.05
    for _ in range(200):
        learner.actor_optimizer.step(loss.compute_weight_gradient(learner, rows))
    assert measure_jitter() < 0.025


@pytest.mark.long
@pytest.mark.parametrize(
    ("file", "left_wheel", "right_wheel"),
    [
        ("mujoco_car/car.xml", "left", "right"),
        ("andino/mjcf/scene.xml", "left_wheel_joint", "right_wheel_joint"),
    ],
)
def test_third_party_robots_learn_to_hold_a_heading(outside_data, file, left_wheel, right_wheel):
    mjcf = Mjcf(file=outside_data / "robots" / file, left_wheel=left_wheel, right_wheel=right_wheel)
    robot = Robot(max_yaw_rate=2, max_yaw_accel=4, mjcf=mjcf)
    assert not score(
        PolicyController(train_heading(robot, method="default").export_policy()), robot
    ).unsettled
