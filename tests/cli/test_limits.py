"""Input over a documented limit is rejected with one message, under a memory limit."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

# All commands share one process, since each would spend seconds on importing torch.
MEMORY_LIMITED_PROGRAM = """
import contextlib, io, json, resource, sys
import torch  # Its CUDA build maps more address space than the limit adds.
import ddpg_control.learning.runs.run
from ddpg_control.cli.main import main

with open("/proc/self/statm") as pages:
    cap = int(pages.read().split()[0]) * resource.getpagesize() + 2**31
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for command in sys.argv[1:]:
    sys.argv[1:] = command.split()
    with contextlib.redirect_stderr(io.StringIO()) as message:
        try:
            main()
        except SystemExit as exit_error:
            print(json.dumps([exit_error.code, message.getvalue()]))
"""
WIDE_LAYERS = ",".join(["2048"] * 6)
ALIAS_ERROR = "with its aliases written out"
EXPECTED_ERRORS = {
    "evaluate huge": (2, "limit of 64 MiB"),
    "compare --robot huge": (2, "limit of 0.25 MiB"),
    "train --resume --out run": (2, "limit of 4096 MiB"),
    "compare --robot lists": (2, ALIAS_ERROR),
    "compare --pid merges": (2, ALIAS_ERROR),
    "compare --pid recursive": (2, ALIAS_ERROR),
    "train --params merges": (2, ALIAS_ERROR),
    "study lists": (2, ALIAS_ERROR),
    "compare --robot deep": (2, "32 levels"),
    "train --set buffer=1e12": (2, "buffer: Input should be less"),
    "train --set batch=1e9": (2, "batch: Input should be less"),
    f"train --set batch=16384 --set small_sample.k=64 --set hidden=[{WIDE_LAYERS}]": (
        2,
        "lower batch",
    ),
    f"train --set actor_hidden=[{WIDE_LAYERS}]": (2, "layers of 256 at most"),
    f"train --method model_free --set actor_hidden=[{WIDE_LAYERS}]": (2, "policy would take"),
    "study wide": (2, "policy would take"),
    "train --steps 100000000 --set buffer=1e8 --set compute.compiled=false": (1, "out of memory"),
}


def build_alias_bomb(template):
    lines = (f"a{n + 1}: &a{n + 1} " + template.replace("*", f"*a{n}") for n in range(28))
    return "a0: &a0 {x: 1}\n" + "\n".join(lines)


@pytest.mark.starts_process
@pytest.mark.long
def test_oversized_input_is_rejected_under_memory_limit(tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "samples/run_v1", tmp_path / "run")
    for name in "huge", "run/checkpoint.safetensors":
        with (tmp_path / name).open("wb") as sparse:
            sparse.truncate(5 * 2**30)
    (tmp_path / "lists").write_text(build_alias_bomb("[*, *]") + "\nformat: *a28")
    (tmp_path / "merges").write_text(build_alias_bomb("{<<: [*, *]}"))
    (tmp_path / "recursive").write_text("pid: {ros__parameters: &a {braking: *a}}")
    study = f"tasks: cartpole\nmethods: ddpg\nsettings: {{actor_hidden: [{WIDE_LAYERS}]}}"
    (tmp_path / "wide").write_text(study)
    (tmp_path / "deep").write_text("name: " + "[" * 40 + "]" * 40)

    command = [sys.executable, "-c", MEMORY_LIMITED_PROGRAM, *EXPECTED_ERRORS]
    completed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert completed.returncode == 0, completed.stderr
    results = map(json.loads, completed.stdout.splitlines())
    for (status, message), (expected_status, expected_text) in zip(
        results, EXPECTED_ERRORS.values(), strict=True
    ):
        assert (status, expected_text in message, message.count("\n")) == (
            expected_status,
            True,
            1,
        ), message
    assert not (tmp_path / "runs").exists()
