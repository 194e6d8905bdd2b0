"""The verdict comes first in the output, and a poor fit gives no recommendation."""

import json

import numpy as np
import pytest

from ddpg_control.models.turning import Turning
from tests.support.turning import simulate_turning


@pytest.mark.long
def test_autotune_recommends_nothing_on_a_poor_fit(cli, tmp_path):
    rng = np.random.default_rng(0)
    commands = np.convolve(rng.uniform(-2, 2, 40).repeat(30), np.ones(8) / 8)[:1200]
    heading = simulate_turning(Turning(gain=0.7, lag_s=0.1, delay_s=0.05), 0.05, commands)[0]
    traction = rng.uniform(0.2, 1.8, 60).repeat(20)
    slipping = np.cumsum(np.diff(heading) * traction) + rng.normal(0, 0.001, 1200)
    columns = np.column_stack([0.05 * np.arange(1200), commands, slipping])
    header = "time,cmd_yaw_rate,yaw"
    np.savetxt(tmp_path / "ice.csv", columns, delimiter=",", header=header, comments="")

    stdout = cli("autotune", "ice.csv", "--out", "tuned", "--steps", "1").stdout
    page = (tmp_path / "tuned" / "report.html").read_text()
    assert stdout.startswith("Verdict: Poor fit: ")
    assert page.split("<h2>")[1].startswith("Poor fit: ")
    assert not any(phrase in stdout + page for phrase in ("Run the ", "launch control"))

    result = json.loads(cli("autotune", "ice.csv", "--steps=1", "--repeats=1", "--json").stdout)
    assert result["verdict"].startswith("Poor fit: ")
    assert result["winner"] is result["launch"] is None
