"""A short fault campaign. Its deadline allows for a busy machine; `make faults` is strict."""

import pytest

pytest.importorskip("rclpy")

import rclpy

from campaigns.campaign import run_trial
from campaigns.faults import RECOVERABLE_FAULTS, TERMINAL_FAULTS

FAULT_NAMES = (
    "silent IMU",
    "IMU in bursts",
    "stamps an hour back",
    "absurd heading/error",
    "pause heading_sensor",
    "pause guard",
    "kill recorder",
)


@pytest.mark.real_time
def test_no_runaway_orphan_or_unreadable_file(ros_domain, tmp_path):
    faults_by_name = {
        fault.name: fault for fault in RECOVERABLE_FAULTS + TERMINAL_FAULTS["control"]
    }
    faults, terminal_fault = (
        [faults_by_name[name] for name in FAULT_NAMES],
        faults_by_name["kill guard, then Ctrl-C"],
    )
    rclpy.init(args=[], signal_handler_options=rclpy.SignalHandlerOptions.NO)
    try:
        trial = run_trial(
            "control", faults, terminal_fault, tmp_path / "launch", seed=0, deadline=5
        )
    finally:
        rclpy.shutdown()
    assert trial.failures == []
    assert len(trial.outcomes) == len(FAULT_NAMES) + 1
