"""The Python names that the manuals of releases gave to users."""

import runpy

import pytest

from ddpg_control.analysis.scoring import score
from ddpg_control.control.robot import Robot, TurningModel

NODES = (
    *("car_sim", "heading_sensor", "pid", "policy", "guard", "scenario", "trainer", "recorder"),
    *("arm_sim", "arm_pid", "arm_scenario", "watchdog", "joint_sim", "joint_sensor"),
)


@pytest.mark.parametrize("node", NODES)
def test_each_node_module_runs_the_node_of_its_name(node, monkeypatch):
    pytest.importorskip("rclpy")
    for target in "pid.PidNode", "scenario.Scenario":  # The arm's modules rename these classes.
        monkeypatch.setattr(f"ddpg_control.nodes.{target}.name", target.partition(".")[0])
    calls = []
    monkeypatch.setattr(
        "ddpg_control.ros.node.run_node", lambda *arguments: calls.append(arguments)
    )
    runpy.run_module(f"ddpg_control.nodes.{node}", run_name="__main__")
    ((node_class,),) = calls
    assert node_class.name == node


def test_score_takes_any_object_with_reset_and_command():
    class Proportional:
        def reset(self):
            pass

        def command(self, measurement):
            return 1.5 * measurement.error - 0.0 * (measurement.rate + measurement.applied)

    model = TurningModel(gain=1, lag_s=0.05, delay_s=0.05)
    summary = score(Proportional(), Robot(max_yaw_rate=3, max_yaw_accel=6, model=model))
    assert (summary.steps, summary.takeovers) == (36, 0)
    assert 1 < summary.settling_s < 4
