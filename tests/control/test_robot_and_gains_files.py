import re
import shutil
from pathlib import Path

import pytest

from ddpg_control.control.gains import compute_safe_gains, select_default_gains
from ddpg_control.control.gains_file import save_gains
from ddpg_control.control.robot import CAR_FILE, Robot
from ddpg_control.errors import InputError
from ddpg_control.loops.catalogue import find_loop
from ddpg_control.policy.policy import SHIPPED_POLICY_DIRECTORY, Policy

SAMPLES = Path(__file__).parents[1] / "samples"
ROBOT, GAINS = SAMPLES / "robot_v1.yaml", SAMPLES / "gains_v1.yaml"
READERS = {
    ROBOT: Robot.load,
    GAINS: lambda path: find_loop(robot=Robot.load(ROBOT)).load_gains(path),
}
ENCODERS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "integers": lambda text: text.replace(".0\n", "\n").encode(),
    "quoted": lambda text: re.sub(r": ([\d.]+)", r": '\1'", text).encode(),
    "exponents": lambda text: text.replace("0.001", "1e-3").replace("0.05", "5e-2").encode(),
}


def test_the_samples_open():
    robot, gains = (read(path) for path, read in READERS.items())
    assert (robot.max_yaw_rate, robot.model.gain, robot.model.uncertainty.lag_s) == (2, 0.9, 0.01)
    assert (gains.kp, gains.filter_s, gains.braking.lead_s) == (2, 0.001, 0.1)


@pytest.mark.parametrize("sample", READERS, ids=lambda path: path.stem)
@pytest.mark.parametrize("encoding", ENCODERS)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, sample, encoding):
    (saved := tmp_path / "saved.yaml").write_bytes(ENCODERS[encoding](sample.read_text()))
    assert READERS[sample](saved).model_dump_json() == READERS[sample](sample).model_dump_json()


@pytest.mark.parametrize(
    ("sample", "old", "new", "message"),
    [
        (ROBOT, "format: 1", "format: 2", "format 2 is newer"),
        (ROBOT, "max_yaw_rate", "max_yawrate", "did you mean 'max_yaw_rate'"),
        (ROBOT, "gain: 0.9", "gain: 0,9", "model.gain"),
        (ROBOT, "max_yaw_accel: 4.0", "max_yaw_accel: .inf", "max_yaw_accel"),
        (ROBOT, "format: 1", "format: 2026-13-01", "not valid YAML"),
        (ROBOT, "max_yaw_rate: 2.0", "max_yaw_rate: 90", "not in degrees"),
        (GAINS, "lead_s", "lead", "did you mean 'lead_s'"),
        (GAINS, "kp: 2.0", "kp: -2", "kp"),
        (GAINS, "/**/pid", "/**/pdi", "under '/\\*\\*/pid:'"),
        (GAINS, "ros__", "ros_", "ros__parameters"),
    ],
)
def test_the_error_names_the_invalid_value(tmp_path, sample, old, new, message):
    (edited_file := tmp_path / "typed.yaml").write_text(sample.read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        READERS[sample](edited_file)


def test_saved_gains_read_back_and_missing_ones_keep_their_defaults(tmp_path):
    car, path = Robot.load(), tmp_path / "gains.yaml"
    save_gains(path, gains := find_loop(robot=car).load_gains(GAINS))
    assert find_loop(robot=car).load_gains(path) == gains
    path.write_text("pid: {ros__parameters: {kp: 1, braking.aim: 2}}")
    expected = select_default_gains(car).model_dump() | {"kp": 1}
    expected["braking"]["aim"] = 2
    assert find_loop(robot=car).load_gains(path).model_dump() == expected
    assert expected["braking"]["predict"]


def test_braking_gains_without_predict_select_the_plain_curve():
    assert not find_loop(robot=Robot.load()).load_gains(GAINS).braking.predict


def test_only_the_unchanged_car_gets_the_shipped_gains(tmp_path):
    for file in CAR_FILE.parent.glob("car.*"):
        shutil.copy(file, tmp_path)
    copy = Robot.load(tmp_path / "car.yaml")
    assert (
        select_default_gains(copy) == select_default_gains(Robot.load()) != compute_safe_gains(copy)
    )
    copy.mjcf.file.write_text(copy.mjcf.file.read_text().replace('mass="10"', 'mass="100"'))
    copy = Robot.load(tmp_path / "car.yaml")
    assert select_default_gains(copy) == compute_safe_gains(copy)


def test_a_policy_is_refused_once_its_mjcf_has_changed(tmp_path):
    shutil.copy(CAR_FILE, tmp_path)
    (tmp_path / "car.xml").write_text('<mujoco><include file="body.xml"/></mujoco>')
    body, text = tmp_path / "body.xml", CAR_FILE.with_suffix(".xml").read_text()
    body.write_text(text)
    policy = Policy.load(SHIPPED_POLICY_DIRECTORY / "heading.safetensors")
    policy.spec = policy.spec.model_copy(update={"robot": Robot.load(tmp_path / "car.yaml")})

    def check_policy():
        stored = Policy.from_bytes(policy.to_bytes(), "mine")
        stored.check_compatibility("heading", Robot.load(tmp_path / "car.yaml"), "mine")

    body.write_text(f"<!-- mine -->\n{text}", "utf-8-sig", newline="\r\n")
    check_policy()
    body.write_text(text.replace('mass="10"', 'mass="100"'))
    with pytest.raises(InputError, match="another MJCF"):
        check_policy()
    (tmp_path / "car.xml").unlink()
    check_policy()


@pytest.mark.parametrize(("version", "predicts"), [("", False), ("format: 2, ", True)])
def test_only_format_1_selects_the_plain_curve_by_its_gains(tmp_path, version, predicts):
    (path := tmp_path / "pid.yaml").write_text(
        f"pid: {{ros__parameters: {{{version}braking.k: 3}}}}"
    )
    braking = find_loop().load_gains(path).braking
    assert (braking.k, braking.predict) == (3, predicts)


def test_a_newer_gains_format_is_refused(tmp_path):
    (path := tmp_path / "pid.yaml").write_text("pid: {ros__parameters: {format: 3, kp: 1}}")
    with pytest.raises(InputError, match=r"pid\.yaml: format 3 is newer"):
        find_loop().load_gains(path)
