import json
import math
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import linprog

from ddpg_control.analysis.metrics import compute_step_metrics
from ddpg_control.analysis.scoring import score
from ddpg_control.control.braking import Braking, BrakingGains
from ddpg_control.control.gains import compute_safe_gains, select_default_gains
from ddpg_control.control.pid import Pid, PidGains
from ddpg_control.control.response import StepResponse
from ddpg_control.control.robot import Robot, TurningModel
from ddpg_control.files import PARAMS_DIRECTORY
from ddpg_control.loops.catalogue import find_loop
from ddpg_control.loops.heading.loop import HeadingLoop
from ddpg_control.loops.heading.trials import create_step_trials, create_tuning_trials
from ddpg_control.sim.axis_environment import run_trial
from ddpg_control.sim.ground_robot import create_plant
from ddpg_control.tuning.evaluators import compute_costs
from ddpg_control.tuning.settling_limit import (
    apply_command_limits,
    compute_optimum,
    compute_unbraked_times,
    run_open_loop,
)
from ddpg_control.tuning.surrogate import Surrogate
from ddpg_control.tuning.tuner import GOALS
from tests.support.turning import simulate_turning

CAR = Robot.load()
SAMPLES = Path(__file__).parents[1] / "samples"
ROVER = SAMPLES / "robot_v1.yaml"
METRIC_KEYS = {
    "settling_s",
    "settling_by_step_s",
    "overshoot_pct",
    "steady_error_deg",
    "jitter_rad_s",
}


@pytest.mark.parametrize("robot", [CAR, Robot.load(ROVER)], ids=["mjcf", "fitted"])
def test_the_surrogate_matches_the_plant(robot):
    loop, cases = HeadingLoop(robot), create_step_trials(robot)[::5]
    surrogate, start = Surrogate(loop, cases), loop.create_gain_spaces()["braking"].start
    for controller in Pid(compute_safe_gains(robot), robot), Braking(BrakingGains(**start), robot):
        surrogate.fit_residuals(controller)
        expected = [run_trial(controller, loop.plant, robot, trial).displacement for trial in cases]
        assert surrogate.run([controller]).displacement[0] == pytest.approx(
            np.array(expected), abs=1e-4
        )


def test_tuning_and_reported_trials_use_disjoint_seeds():
    reported = {trial.seed for seed in range(5) for trial in create_step_trials(CAR, seed)}
    assert not reported & {trial.seed for trial in create_tuning_trials(CAR, 0)}


def test_no_gains_near_the_shipped_ones_are_better():
    gains = select_default_gains(CAR)
    surrogate = Surrogate(HeadingLoop(CAR), create_tuning_trials(CAR, 0))
    surrogate.fit_residuals(Pid(gains, CAR))
    factors = np.random.default_rng(0).lognormal(0, 0.1, (200, len(PidGains.model_fields)))
    factors[0] = 1
    values = factors * [getattr(gains, name) for name in PidGains.model_fields]
    neighbours = [PidGains(**dict(zip(PidGains.model_fields, row, strict=True))) for row in values]
    costs = compute_costs(
        surrogate, surrogate.run([Pid(each, CAR) for each in neighbours]), GOALS["best"]
    )
    assert costs[0] < 1.01 * costs.min()


def test_the_fast_pid_overshoots_and_the_calm_one_is_slow():
    def measure_step(style):
        pid = Pid(find_loop(robot=CAR).load_gains(PARAMS_DIRECTORY / f"pid{style}.yaml"), CAR)
        return compute_step_metrics(
            run_trial(pid, create_plant(CAR), CAR, create_step_trials(CAR)[8])
        )

    fast, best, calm = measure_step("_fast"), measure_step(""), measure_step("_calm")
    assert fast.overshoot_pct > 2 > best.overshoot_pct > 0.2 > calm.overshoot_pct
    assert fast.rise_s < calm.rise_s
    assert best.settling_s < calm.settling_s


def test_the_limits_commands_pass_the_guard_and_settle_the_car():
    best, plant = compute_optimum(CAR), create_plant(CAR)
    assert np.array([apply_command_limits(CAR, row) for row in best.commands]) == pytest.approx(
        best.commands
    )
    for trial, commands, settling_s in zip(
        create_step_trials(CAR), best.commands, best.settling_s, strict=True
    ):
        displacement = run_open_loop(plant, trial, commands)
        metrics = compute_step_metrics(
            StepResponse(0.05 * np.arange(81), displacement, commands, 0.0, trial.step)
        )
        assert metrics.settling_s == pytest.approx(settling_s)
        assert metrics.overshoot_ratio < 1.1  # In open loop, it drifts slightly after settling.
    assert np.all(
        compute_unbraked_times(Surrogate(HeadingLoop(CAR), create_step_trials(CAR)), plant)
        < best.settling_s
    )


@pytest.mark.parametrize(
    ("accel", "lag", "gaps_pct"), [(4, 0.1, (1, 1, 1)), (100, 0.15, (8, 1, 1))]
)
def test_the_limit_is_near_the_optimum_of_a_linear_robot(accel, lag, gaps_pct):
    """The displacement is linear in the commands, so a linear program decides feasibility."""
    model = TurningModel(gain=0.9, lag_s=lag, delay_s=0.07)
    robot = Robot(max_yaw_rate=2, max_yaw_accel=accel, model=model)
    best, cases = compute_optimum(robot), create_step_trials(robot)
    periods = best.commands.shape[1]
    impulse_responses = simulate_turning(model.get_turning(), 0.05, np.eye(periods))[0].T
    changes = np.eye(periods) - np.eye(periods, k=-1)

    def is_feasible(step, settling_s):
        sample, fraction = int(settling_s // 0.05), settling_s % 0.05 / 0.05
        settled = np.vstack(
            [
                (1 - fraction) * impulse_responses[sample]
                + fraction * impulse_responses[sample + 1],
                impulse_responses[sample + 1 :],
            ]
        )
        rows = [impulse_responses, -settled, changes, -changes]
        band = max(0.02 * step, math.radians(0.5))
        limits = np.repeat(
            [step + band, band - step, *[robot.max_change] * 2], list(map(len, rows))
        )
        return linprog(np.zeros(periods), np.vstack(rows), limits, bounds=(-2, 2)).success

    for index, gap_pct in zip((0, 4, 10), gaps_pct, strict=True):
        assert is_feasible(cases[index].step, best.settling_s[index] + 0.001)
        assert not is_feasible(cases[index].step, (1 - gap_pct / 100) * best.settling_s[index])


@pytest.mark.long
def test_tune_then_compare_on_a_fitted_robot(cli, quick_cli, tmp_path):
    tuned = json.loads(cli("tune-pid", "--robot", ROVER, "--out", "pid.yaml", "--json").stdout)
    result = json.loads(
        quick_cli("compare", "--robot", ROVER, "--pid", "pid.yaml", "--json").stdout
    )
    robot = Robot.load(ROVER)
    safe = score(Pid(compute_safe_gains(robot), robot), robot)
    pid, braking, limit = (result[name]["settling_s"] for name in ("pid", "braking", "limit"))
    assert limit < braking < pid < 0.7 * safe.settling_s
    assert (
        tuned["pid"]
        == score(
            Pid(find_loop(robot=robot).load_gains(tmp_path / "pid.yaml"), robot), robot
        ).to_json()
    )
    assert result["within_tolerances"] == {"pid": True, "braking": True}
    assert result["winner"] == "braking"
    assert result["pid"]["steady_error_deg"] <= 0.25
    assert result["pid"]["jitter_rad_s"] <= 0.03
    assert result["ddpg"] is None
    assert "only the classical controllers" in result["findings"][0]
    assert "already exists" in quick_cli("tune-pid", "--out", "pid.yaml", status=2).stderr


@pytest.mark.long
def test_compare_on_the_car_uses_the_shipped_controllers(cli, tmp_path):
    result = json.loads(cli("compare", "--json", "--out", "result").stdout)
    for name in ("pid", "braking", "ddpg"):
        assert set(result[name]) >= METRIC_KEYS
        for size, limit_s in result["limit"]["settling_by_step_s"].items():
            assert result[name]["settling_by_step_s"][size] > limit_s
    for name in ("pid", "braking"):
        assert result["within_tolerances"][name]
        assert result[name]["steady_error_deg"] <= 0.25
        assert result[name]["jitter_rad_s"] <= 0.03
    for name in ("pid", "braking"):
        assert len(result["tracking"][name]) == 3
        assert all(abs(path["lag_s"]) < 0.08 for path in result["tracking"][name].values())
    assert list(result["limit"]["settling_by_step_s"]) == ["10", "20", "45", "90", "135", "170"]
    assert "time-optimal limit" in (tmp_path / "result/report.html").read_text()


def test_compare_rejects_a_policy_for_another_robot(quick_cli):
    policy = PARAMS_DIRECTORY / "policies/heading.safetensors"
    assert (
        "another robot"
        in quick_cli("compare", "--robot", ROVER, "--policy", policy, status=2).stderr
    )
