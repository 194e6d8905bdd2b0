"""Recordings in degrees, clocks that jump, and files that are not tables."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest

from ddpg_control.analysis.analyze import analyze_bag
from ddpg_control.errors import InputError
from ddpg_control.recordings.heading.recording import read_recording
from ddpg_control.recordings.signals import SignalOptions, read_signals
from tests.support.synthetic import EPOCH, create_rows, create_step_rows, write_mcap, write_rosbag

TIME = np.arange(1200) / 20
PROFILE = np.tile([1, 0.5, 1, -0.5, 1, 0], 2).repeat(100)
"""The yaw rate divided by its peak."""


def write_drive(directory, header, peak_deg_s, *, start_deg=0, command_scale=1.0):
    rate = peak_deg_s * PROFILE
    heading = start_deg + np.cumsum(rate) / 20
    heading = heading % 360 if start_deg else heading
    table = np.column_stack([TIME, command_scale * rate, heading, rate])[:, : header.count(",") + 1]
    np.savetxt(directory / "log.csv", table, delimiter=",", header=header, comments="")
    return directory / "log.csv"


@pytest.mark.parametrize(
    ("header", "peak_deg_s", "options"),
    [
        ("time,cmd_yaw_rate,yaw,gyro_z", 14, {"start_deg": 300}),
        ("time,cmd_yaw_rate,yaw", 2, {"start_deg": 350}),
        ("time,cmd_yaw_rate,yaw_deg,gyro_z", 14, {}),
        ("time,cmd_yaw_rate_dps,yaw", 4, {}),
        ("time,cmd_yaw_rate,yaw,gyro_z", 90, {}),
        ("time,cmd_yaw_rate,yaw", 4, {"command_scale": np.radians(1)}),
        ("time,cmd_yaw_rate,yaw_deg", 14, {"command_scale": np.radians(1)}),
    ],
)
def test_degrees_are_converted_in_every_column(tmp_path, header, peak_deg_s, options):
    recording = read_recording(
        write_drive(tmp_path, header, peak_deg_s, **options), SignalOptions()
    )
    expected = np.radians(peak_deg_s) * PROFILE
    assert recording.command.values == pytest.approx(expected)
    assert 20 * np.diff(recording.heading.values) == pytest.approx(expected[1:], abs=1e-6)
    assert recording.heading.columns.get("rate", expected) == pytest.approx(expected)


def test_ambiguous_unit_is_rejected_or_reported(tmp_path):
    with pytest.raises(InputError, match="radians or degrees; rename it yaw_rad or yaw_deg"):
        read_recording(write_drive(tmp_path, "time,cmd_yaw_rate,yaw", 14), SignalOptions())
    recording = read_recording(
        write_drive(tmp_path, "time,cmd_yaw_rate,yaw_rad", 14), SignalOptions()
    )
    assert (recording.command.values.max(), recording.findings) == (14, [])
    recording = read_recording(write_drive(tmp_path, "time,cmd_yaw_rate,yaw", 4), SignalOptions())
    assert "yaw was read as radians" in recording.findings[0]


@pytest.mark.parametrize(("column", "scale"), [("time", 1), ("time", 1000), ("time_us", 10**6)])
def test_csv_clock_that_jumps_to_unix_time(tmp_path, column, scale):
    rows = (f"{(time + EPOCH * (time > 20)) * scale:.3f},{time}" for time in TIME)
    (tmp_path / "log.csv").write_text("\n".join([f"{column},position", *rows]))
    signals = read_signals(tmp_path / "log.csv", {"value": "position"}, SignalOptions())
    assert signals["value"].time == pytest.approx(TIME, abs=1e-4)
    assert "Time jumps forward" in signals.findings[0]


@pytest.mark.parametrize("do_stamps_jump", [True, False])
def test_bag_clock_that_jumps_forward(tmp_path, do_stamps_jump):
    time = TIME[:200] + 1e8 * (TIME[:200] > 1.5)
    heading = -np.expm1(-np.maximum(TIME[:200] - 1, 0) / 0.3)
    rows = create_rows(time, heading, [(1, 1.0)], stamps=time if do_stamps_jump else 5 + TIME[:200])
    run = analyze_bag(write_mcap(tmp_path / "a.mcap", rows))
    assert run.json_fields["duration_s"] == pytest.approx(TIME[199], abs=1e-3)
    assert run.steps[0].settling_s == pytest.approx(-0.3 * np.log(0.02), abs=0.01)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b'{"entries": [' + b'{"time": 0.1, "position": 2}, ' * 10**4 + b"{}]}", "is JSON"),
        (b'[\n  {\n    "time": 0.1,\n    "position": 2\n  }\n]', "is JSON"),
        (b"time" + b',"joint"' * 50_000 + b"\n0" + b",1" * 50_000, "limit of 10000 columns"),
        (b"time," + b"x" * 2**21, "limit of 10000 columns or 1048576 bytes"),
        (b"PAR1\x15\x04\x15\x80\x01\x15\x8a\x01L\x15\x10\x15\x00\x12\x00\x00@PAR1", "Parquet"),
    ],
    ids=["one-line JSON", "indented JSON", "wide", "long line", "Parquet"],
)
def test_non_csv_files_get_a_short_error(tmp_path, content, expected):
    (tmp_path / "log").write_bytes(content)
    with pytest.raises(InputError, match=expected) as error:
        analyze_bag(tmp_path / "log")
    message = str(error.value).removeprefix(str(tmp_path))
    assert len(message) < 200 and "\\x" not in message


@pytest.mark.parametrize("columns", ["NULL AS id, name, type", "id, NULL AS name, type"])
def test_db3_with_a_null_in_its_topics_is_rejected(tmp_path, columns):
    (path,) = write_rosbag(tmp_path / "bag", create_step_rows([90], hold=0.5)).glob("*.db3")
    with closing(sqlite3.connect(path)) as database:
        database.executescript(
            f"CREATE TABLE copy AS SELECT {columns} FROM topics; DROP TABLE topics;"
            "ALTER TABLE copy RENAME TO topics"
        )
    with pytest.raises(InputError, match="topics table has no valid id, name or type"):
        analyze_bag(path)
