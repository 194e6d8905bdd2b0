"""Signals are detected under the column names of common loggers and exporters."""

import numpy as np
import pytest

from ddpg_control.recordings.heading.recording import read_recording
from ddpg_control.recordings.signals import SignalOptions

TIME = np.arange(0, 20, 0.05)
COLUMNS = {"t": TIME, "h": -np.cos(TIME), "r": np.sin(TIME), "c": np.sin(TIME + 0.1) / 0.9}
COLUMNS |= {"v": 0.2 + 0 * TIME, "0": 0 * TIME, "far": 5 - TIME // 4, "text": ["nav"] * len(TIME)}
COLUMNS["dt"] = 0.05 + 0 * TIME


@pytest.mark.parametrize(
    "header",
    [
        "t=t yaw=h v_cmd=v w_cmd=c goal_dist=far goal_yaw=far",
        "time=t theta_dot=r theta=h cmd_vel_x=v cmd_vel_z=c",
        "t_sec=t odom_th=h cmd_age=far cmd_source=text cmd_x=v cmd_z=c",
        "v_c=v w_c=c w=r dt=dt",
        "stamp=t psi=h cmd_vy=0 cmd_vx=v cmd_wz=c",
        "__time=t /cmd_vel/header/stamp=t /cmd_vel/twist/angular/x=0 /cmd_vel/twist/angular/z=c "
        "/cmd_vel/twist/linear/x=v /odom/pose/pose/orientation/yaw=h",
    ],
)
def test_signals_are_detected_by_column_name(tmp_path, header):
    names, keys = zip(*(column.split("=") for column in header.split()), strict=True)
    rows = [names, *zip(*(COLUMNS[key] for key in keys), strict=True)]
    (tmp_path / "a.csv").write_text("\n".join(",".join(map(str, row)) for row in rows))
    recording = read_recording(tmp_path / "a.csv", SignalOptions())
    assert recording.heading.time == pytest.approx(TIME)
    assert recording.heading.values - recording.heading.values[0] == pytest.approx(
        1 - np.cos(TIME), abs=1e-3
    )
    assert recording.command.values == pytest.approx(COLUMNS["c"])
    assert recording.command.columns["speed"] == pytest.approx(0.2)
    assert not recording.setpoint.name
