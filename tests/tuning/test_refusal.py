"""A controller that fails the margin test is left out, and the others are written."""

import pytest

import ddpg_control
from ddpg_control.control.gains_file import save_gains
from ddpg_control.errors import InputError
from ddpg_control.files import write_yaml
from ddpg_control.launcher.arguments import ARGUMENTS
from ddpg_control.launcher.graph import build_node_specs
from ddpg_control.loops.catalogue import find_loop
from ddpg_control.tuning import tuner
from ddpg_control.tuning.comparison import run_comparison
from ddpg_control.tuning.margins import UnstableControllerError
from ddpg_control.workflows.autotune import AutotuneOptions, run_autotune
from tests.support.joints import ARM, create_joint, record_moves, skip_variant_fit, write_csv

CHATTERING = {
    "pid": {"kp": 3000.0, "kd": 100.0},
    "braking": {"lead_s": 0.001, "follow": 5.0, "calm": 1.0},
}


def replace_search(monkeypatch, *unstable_names):
    """Make the searches of `unstable_names` return gains that chatter in the real margin test."""
    search = tuner.tune_space

    def tune_space(loop, space, *options):
        name = "braking" if space.start else "pid"
        if name not in unstable_names and not space.start:
            return search(loop, space, *options)
        gains = space.schema(**(CHATTERING[name] if name in unstable_names else space.start))
        margins = tuner.measure_margins(loop, space.controller(gains))
        return tuner.Candidate(gains.model_dump(), margins)

    monkeypatch.setattr(tuner, "tune_space", tune_space)


@pytest.fixture
def tuned(monkeypatch, tmp_path):
    replace_search(monkeypatch, "pid")
    write_yaml(tmp_path / "robot.yaml", ARM)
    save_gains(tmp_path / "pid.yaml", tuner.tune_gains(find_loop(robot=create_joint())))
    return tmp_path


def test_a_refused_pid_cannot_be_loaded_or_compared(tuned):
    assert ddpg_control.load_controller(tuned, "braking").compute_command(0.5, 0.0) > 0
    with pytest.raises(InputError, match="refused: pid"):
        ddpg_control.load_controller(tuned, "pid")
    comparison = run_comparison(create_joint(), gains_file=tuned / "pid.yaml")
    assert [run.controller for run in comparison.runs] == ["braking"]
    assert "refused: pid" in comparison.findings[-1]


def test_a_refused_pid_is_neither_launched_nor_the_fallback(tuned):
    def build_specs(policy):
        values = {"robot": tuned / "robot.yaml", "params_file": tuned / "pid.yaml"}
        texts = {name: str(path) for name, path in values.items()} | {"policy": policy}
        return {x.name: x for x in build_node_specs(ARGUMENTS["control"].parse_text(texts))}

    assert build_specs("braking")["guard"].parameters["fallback"] == "braking"
    with pytest.raises(InputError, match="refused: pid"):
        build_specs("pid")


def test_tuning_fails_if_every_controller_is_refused(monkeypatch):
    replace_search(monkeypatch, "pid", "braking")
    with pytest.raises(UnstableControllerError, match="chatters"):
        tuner.tune_gains(find_loop(robot=create_joint()))


@pytest.mark.long
def test_autotune_writes_the_pid_if_the_braking_curve_is_refused(monkeypatch, tmp_path):
    replace_search(monkeypatch, "braking")
    skip_variant_fit(monkeypatch)
    log = write_csv(tmp_path / "log.csv", record_moves(find_loop(robot=create_joint()), 15))
    limits = create_joint({"period": 0.02, "joint": ARM["joint"]})
    result = run_autotune([log], tmp_path / "out", AutotuneOptions(limits=limits))
    assert [run.controller for run in result.comparison.runs] == ["pid"]
    assert result.to_json()["policy"] is None
    assert "refused: braking" in (tmp_path / "out/report.html").read_text()
