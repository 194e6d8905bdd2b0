"""Backends are imported lazily, and each method is selectable by name."""

import subprocess
import sys

from ddpg_control.learning.config import resolve_config
from ddpg_control.learning.settings import METHODS

IMPORT_CHECK_SCRIPT = """
import sys
import ddpg_control.launcher.graph, ddpg_control.learning.runs.evaluation, ddpg_control.nodes.policy
from ddpg_control.cli.main import main
from ddpg_control.learning.config import resolve_config

resolve_config("heading")
config = resolve_config("fetch_reach", "default+shaping+cloning+curiosity+per")
assert len(config.methods) == 7
sys.argv[1:] = ["train", "--help"]
try:
    main()
finally:
    assert "torch" not in sys.modules and "numba" not in sys.modules
    from ddpg_control.learning.runs.run import train

    train(resolve_config("cartpole", overrides={"steps": 30}), 0, None)
    assert "torch" not in sys.modules
"""


def test_settings_import_no_backend_and_a_default_training_imports_no_torch(tmp_path):
    subprocess.run(
        [sys.executable, "-c", IMPORT_CHECK_SCRIPT],
        cwd=tmp_path,
        check=True,
        stdout=subprocess.DEVNULL,
    )


def test_each_method_is_enabled_by_its_name():
    for name in METHODS:
        dependencies = ["residual"] if name in ("rehearsal", "search") else []
        assert list(resolve_config("heading", name).methods) == [*dependencies, name]
