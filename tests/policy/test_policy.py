"""Policy files, and their export."""

import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ddpg_control import load_policy
from ddpg_control.control.robot import Robot
from ddpg_control.errors import InputError
from ddpg_control.policy import archive
from ddpg_control.policy.onnx_export import to_onnx
from ddpg_control.policy.policy import (
    MAX_POLICY_BYTES,
    SHIPPED_POLICY_DIRECTORY,
    Actuation,
    Level,
    Policy,
    PolicySpec,
)

HEADING_POLICY_FILE = SHIPPED_POLICY_DIRECTORY / "heading.safetensors"
POLICY_BYTES = HEADING_POLICY_FILE.read_bytes()


def create_level(rng, output_count):
    def sample_array(*shape):
        return rng.normal(size=shape).astype(np.float32)

    layers = [(sample_array(n, m), sample_array(m)) for n, m in ((5, 6), (6, 7), (7, output_count))]
    bounds = np.full(output_count, 4, np.float32)
    return Level(
        layers,
        "relu",
        Actuation(
            sample_array(5, output_count), sample_array(output_count), bounds, -bounds, 2 * bounds
        ),
    )


@pytest.mark.starts_process
def test_acting_needs_no_torch():
    code = "import sys, ddpg_control as d; d.load_policy(sys.argv[1]).act([0.1, 0, 0, 0, 0]);"
    code += "sys.exit('torch' in sys.modules or 'mujoco' in sys.modules)"
    subprocess.run([sys.executable, "-c", code, HEADING_POLICY_FILE], check=True)


@given(st.integers(0, len(POLICY_BYTES) - 1))
def test_a_truncated_policy_is_refused(length):
    with pytest.raises(InputError, match=r"^source: truncated"):
        Policy.from_bytes(POLICY_BYTES[:length], "source")


@given(st.integers(0, len(POLICY_BYTES) - 1), st.integers(0, 7))
def test_a_flipped_bit_never_changes_a_policy_silently(position, bit):
    corrupted = bytearray(POLICY_BYTES)
    corrupted[position] ^= 1 << bit
    try:
        assert Policy.from_bytes(bytes(corrupted), "source").to_bytes() == POLICY_BYTES
    except InputError as error:
        assert str(error).startswith("source: ")


def test_newer_other_and_oversized_files_are_refused(tmp_path):
    with pytest.raises(InputError, match="format 4 is newer"):
        Policy.from_bytes(archive.pack_archive("policy", 4, {}, {}), "source")
    with pytest.raises(InputError, match="this is a checkpoint"):
        Policy.from_bytes(archive.pack_archive("checkpoint", 1, {}, {}), "source")
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(MAX_POLICY_BYTES + 1)
    with pytest.raises(InputError, match="limit of 64 MiB"):
        load_policy(tmp_path / "huge")


def test_an_incompatible_task_robot_or_observation_is_rejected():
    policy, car = load_policy(HEADING_POLICY_FILE), Robot.load()
    policy.check_compatibility("heading", car, "source")
    for task, change, message in (
        ("cartpole", {}, "task 'heading'"),
        ("heading", {"period": 0.1}, "period"),
        ("heading", {"max_yaw_rate": 1.0}, "another robot"),
    ):
        with pytest.raises(InputError, match=message):
            policy.check_compatibility(task, car.model_copy(update=change), "source")
    with pytest.raises(InputError, match="takes 16 numbers"):
        policy.act(np.zeros(3))


def test_onnx_gives_the_physical_action():
    rng = np.random.default_rng(1)
    for policy in (
        load_policy(HEADING_POLICY_FILE),
        Policy(PolicySpec(task="any"), [create_level(rng, 3)]),
    ):
        observations = rng.normal(0, 0.3, (50, policy.observation_size)).astype(np.float32)
        session = onnxruntime.InferenceSession(to_onnx(policy))
        expected = [policy.act(observation) for observation in observations]
        actions = session.run(["action"], {"observation": observations})[0]
        np.testing.assert_allclose(actions, expected, atol=1e-4)


def test_a_two_level_policy_exports_with_its_subgoal():
    rng = np.random.default_rng(2)
    policy = Policy(
        PolicySpec(task="any", subgoal_steps=3), [create_level(rng, 2), create_level(rng, 4)]
    )
    session = onnxruntime.InferenceSession(to_onnx(policy))
    subgoal = np.zeros((1, 2), np.float32)
    for age, observation in enumerate(rng.normal(size=(7, 1, 5)).astype(np.float32)):
        feed = {"observation": observation, "age": np.array([[age]]), "last_subgoal": subgoal}
        action, subgoal = session.run(["action", "subgoal"], feed)
        np.testing.assert_allclose(action[0], policy.act(observation[0]), atol=1e-3)
