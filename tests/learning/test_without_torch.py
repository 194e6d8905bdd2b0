"""torch is an extra: no default needs it, and a setting that does says what to install."""

import subprocess
import sys

import pytest

MAIN_WITHOUT_TORCH = """
import sys
sys.modules["torch"] = None
from ddpg_control.cli.main import main
main()
"""


def train_without_torch(directory, *arguments):
    command = [sys.executable, "-c", MAIN_WITHOUT_TORCH, "train", "--task=Pendulum-v1", *arguments]
    return subprocess.run(command, cwd=directory, capture_output=True, text=True)


def test_wide_layers_train_without_torch(tmp_path):
    settings = ("hidden=[256,256]", "warmup_rounds=0", "updates=1", "eval_episodes=1")
    result = train_without_torch(
        tmp_path, "--steps=10", "--out=run", *(f"--set={setting}" for setting in settings)
    )
    assert result.returncode == 0, result.stderr
    assert (tmp_path / "run/policy.safetensors").exists()


@pytest.mark.parametrize("argument", ["--device=cuda", "--set=compute.bfloat16=true"])
def test_a_setting_that_needs_torch_says_what_to_install(tmp_path, argument):
    result = train_without_torch(tmp_path, argument)
    assert result.returncode == 2
    assert "`make torch`" in result.stderr
    assert not list(tmp_path.iterdir())
