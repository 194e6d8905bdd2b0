"""The `nav2` command, run as a process."""

import json
import subprocess
import sys

from tests.nav2.helpers import (
    FULL_STACK,
    SKID_STEER,
)


def test_the_command_writes_a_copy_and_overwrites_no_file(tmp_path):
    (tmp_path / "nav2.yaml").write_text(FULL_STACK)
    (tmp_path / "robot.yaml").write_text(SKID_STEER.model_dump_json(exclude_defaults=True))

    def run_nav2(*arguments):
        command = [
            sys.executable,
            "-m",
            "ddpg_control",
            "nav2",
            *arguments,
            "--robot",
            "robot.yaml",
        ]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert run_nav2("nav2.yaml", "--out", "nav2.yaml").returncode == 2
    first_change = json.loads(run_nav2("nav2.yaml", "--out", "new.yaml", "--json").stdout)[
        "changes"
    ][0]
    assert first_change.pop("reason").startswith("The robot saturates at 0.75 rad/s")
    assert first_change == {
        "parameter": "controller_server.Dwb.max_vel_theta", "old": 2.0, "new": 1.5, "line": 9
    }  # fmt: skip
    assert (tmp_path / "nav2.yaml").read_text() == FULL_STACK
    gain_note, summary = run_nav2("new.yaml").stdout.split("\n\n")[:2]
    assert gain_note.startswith("The robot turns at 50%") and "follow:=" in gain_note
    assert summary.startswith("No other value needs to change.")

    robot_file = tmp_path / "robot.yaml"
    robot_file.write_text("# Poor fit: too short.\n" + robot_file.read_text())
    refusal = run_nav2("nav2.yaml")
    assert refusal.returncode == 2 and "scenario:=excite" in refusal.stderr
