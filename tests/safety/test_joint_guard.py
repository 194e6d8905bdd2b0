"""The guard around a simulated joint, and the sensing before it, with no ROS."""

import math

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from benchmarks.joint_plants import TruePlant, draw_joint
from campaigns.joint_bench import FILES, SENSOR_FAULTS, JointBench, create_file
from campaigns.joint_cases import CASES, Scenario, find_failures
from campaigns.joint_crossed import ELBOW, draw_scenario
from campaigns.joint_healthy import create_bench, run_manoeuvre
from ddpg_control.control.joint.envelope import apply_bounds
from ddpg_control.control.joint.sensing import JointTracker
from ddpg_control.loops.joint.loop import JointLoop
from ddpg_control.loops.joint.trials import chain_trials, find_workspace
from ddpg_control.models.rigid import advance_axis, apply_uncertainty, compute_load
from ddpg_control.safety.joint.hold import Hold
from ddpg_control.safety.joint.supervisor import Supervisor
from ddpg_control.safety.status import State
from tests.support.joints import ARM as ARM_FILE
from tests.support.joints import create_joint, sample_joint

ARM = create_joint()
TURNTABLE = create_joint(
    ARM_FILE | {"model": {"gain": 1.0, "lag_s": 0.05, "delay_s": 0.02}},
    command="velocity", max_command=4, max_velocity=4, range=None,
)  # fmt: skip


def create_scenarios(robots=(ELBOW,), files=("true", "limits only"), min_step=0.002):
    steps = st.floats(math.log(min_step), 0).map(math.exp)
    return st.builds(
        Scenario,
        robot=st.sampled_from(robots),
        file=st.sampled_from(files),
        pose=st.floats(0.05, 0.95),
        step=st.one_of(steps, steps.map(lambda step: -step)),
        mode=st.sampled_from(["pid", "braking"]),
        load=st.floats(-1, 1),
        seed=st.integers(0, 1000),
        plant=st.none(),
    )


def check_invariant(*strategies):
    """Each example is a simulation, so there are few, and a failing one is not shrunk."""
    options = settings(max_examples=10, derandomize=True, phases=[Phase.generate])
    return lambda test: options(given(*strategies)(test))


def get_positions(bench):
    return np.array(bench.log)[:, 4]


@check_invariant(
    st.sampled_from(["encoder reversed", "drive reversed", "drive reversed, excitation"]),
    create_scenarios(min_step=0.1),
)
def test_commands_are_always_checked_against_measured_motion(case, scenario):
    bench = CASES[case](scenario)
    assert "wrong sign" in bench.guard.status.reason
    assert find_failures(case, bench) == []


@check_invariant(create_scenarios((ELBOW, TURNTABLE)))
def test_a_frozen_encoder_bounds_the_displacement_for_any_step(scenario):
    bench = CASES["frozen at launch"](scenario)
    assert find_failures("frozen at launch", bench) == []
    assert np.ptp(get_positions(bench)) < 0.7


@check_invariant(create_scenarios(), st.floats(0.02, 3), st.booleans())
def test_a_stop_command_contains_no_push(scenario, push_s, is_sensor_lost):
    bench = scenario.create_bench().set_brake(True).run(0.3)
    balance, bench.setpoint = bench.command, scenario.get_target(bench)
    bench.run(push_s)
    if is_sensor_lost:
        bench.inject("silent").run(0.1)
    assert bench.shut_down().command == pytest.approx(balance, abs=0.1)


@check_invariant(create_scenarios(files=("limits only", "no gravity term")))
def test_an_unidentified_load_is_held(scenario):
    bench = scenario.create_bench(inherits=False)
    start = bench.position
    assert np.abs(get_positions(bench.run(2)) - start).max() < 0.3
    assert bench.guard.status.state is State.IDLE
    held = bench.position
    assert bench.shut_down().run(3).position == pytest.approx(held, abs=0.02)


def test_hold_is_honoured_without_a_range_or_a_model():
    file = create_file(create_joint(range=None, on_sensor_loss="hold"), has_model=False)
    bench = JointBench(ELBOW, file, start=1.0, inherits=False).run(2)
    assert bench.shut_down().run(3).position == pytest.approx(1.0, abs=0.25)


@pytest.mark.parametrize("robot", [ELBOW, TURNTABLE], ids=["effort", "velocity"])
@pytest.mark.parametrize("file", ["true", "limits only"])
def test_a_small_step_on_a_frozen_encoder_is_latched(robot, file):
    bench = JointBench(robot, create_file(robot, **FILES[file]), "pid", start=1.0).run(0.5)
    bench.inject("frozen").setpoint = 1.03
    assert bench.run(6).is_latched
    assert np.abs(get_positions(bench) - 1.0).max() < 0.4


@pytest.mark.parametrize("case", ["brake on", "brake on, excitation", "obstacle"])
@pytest.mark.parametrize("file", ["true", "limits only"])
def test_a_blocked_joint_is_latched_and_left_with_its_load(case, file):
    bench = CASES[case](Scenario(ELBOW, file, pose=0.7, step=0.12))
    assert bench.is_latched
    assert find_failures(case, bench) == []


def test_a_braked_joint_of_unknown_load_is_caught_when_the_brake_opens():
    bench = Scenario(ELBOW, "limits only", pose=0.9).create_bench(inherits=False).set_brake(True)
    start, bench.setpoint = bench.position, 0.0
    assert bench.run(3).is_latched
    assert bench.set_brake(False).run(2).position == pytest.approx(start, abs=0.3)


def test_the_idle_hold_latches_on_a_reversed_encoder():
    bench = JointBench(ELBOW, start=1.0, inherits=False).inject("wrong sign").run(0.25)
    assert "wrong sign" in bench.guard.status.reason
    assert find_failures("encoder reversed", bench.run(1)) == []


@pytest.mark.parametrize(
    ("case", "file", "seed"),
    [
        ("zero 1 rad off", "true", 0),
        ("zero 1 rad off", "true", 1),
        ("reads in turns", "true", 0),
        ("mid-move: wrong sign", "limits only", 0),
    ],
)
def test_a_wrong_encoder_is_latched_inside_the_range(case, file, seed):
    bench = CASES[case](Scenario(ELBOW, file, step=0.3, seed=seed))
    assert bench.is_latched
    assert find_failures(case, bench) == []


@pytest.mark.parametrize(
    ("case", "file", "seed"),
    [
        pytest.param("reads in turns", "true", 9004, id="slow move in turns"),
        pytest.param("reads in turns", "true", 9041, id="velocity drive in turns, after a probe"),
        pytest.param("zero 1 rad off", "true", 9002, id="wrong zero that shows at speed"),
        pytest.param("drive reversed, excitation", "limits only", 9008, id="slow runaway"),
        pytest.param("drive reversed", "no gravity term", 9022, id="drift in the idle hold"),
        pytest.param("mid-move: random", "limits only", 9011, id="random value like a mirror"),
        pytest.param("launch, no command known", "no gravity term", 9002, id="noise in a sag"),
        pytest.param("steps", "limits only", 9018, id="creep between probes"),
        pytest.param("steps", "limits only", 9102, id="slow turning point"),
        pytest.param("bang-bang controller", "limits only", 9100, id="fitted bounds at an end"),
        pytest.param("mid-move: silent", "no gravity term", 9202, id="load learned as gravity"),
        pytest.param("obstacle", "no gravity term", 9200, id="probe in flight at the latch"),
        pytest.param("mid-move: wrong sign", "limits only", 9207, id="fast flip at zero"),
        pytest.param("sign flips at zero", "limits only", 9029, id="slow flip at zero"),
        pytest.param("reads in turns", "limits only", 9203, id="crawl in turns"),
        pytest.param("frozen at rest", "limits only", 9204, id="noise on a frozen position"),
        pytest.param("frozen at rest", "true", 9202, id="noise during a probe"),
        pytest.param("zero 1 rad off", "true", 9049, id="wrong zero under a light load"),
    ],
)
def test_ambiguous_motion_is_classified_correctly(case, file, seed):
    assert find_failures(case, CASES[case](draw_scenario(seed, file))) == []


def test_a_rebound_across_backlash_is_not_taken_for_a_wrong_sign():
    _, bench = create_bench(9205)
    while bench.period_count < 300:
        run_manoeuvre(bench)
    assert not bench.is_latched


@pytest.mark.parametrize("mode", ["pid", "braking"])
def test_a_controller_does_not_take_the_braking_command_of_a_stop_for_a_load(mode):
    bench = Scenario(ELBOW, pose=0.2, step=0.5, mode=mode, seed=1).start_move()
    sensor, start = bench.sensor, bench.position
    assert bench.inject("silent").run(0.06).command < -8
    bench.sensor = sensor
    assert get_positions(bench.run(1.5))[-150:].min() > start
    assert bench.position == pytest.approx(bench.setpoint, abs=0.1)


@pytest.mark.parametrize(("seed", "kind"), [(0, "arm"), (3, "slide")])
def test_a_flexible_joint_with_no_model_is_excited_over_its_range(seed, kind):
    joint = draw_joint(seed, ["flexibility"], kind)
    robot = joint.rigid_robot
    bench = JointBench(robot, create_file(robot, False), "excite", seed, plant=TruePlant(joint))
    assert not bench.run(10).is_latched
    assert np.ptp(get_positions(bench)) > 0.5 * robot.joint.span
    assert bench.max_overrun < 0
    assert bench.envelope.hold.model.inertia > 0.3 * joint.parameters.inertia


def test_the_bounds_do_not_excite_a_resonance_that_the_robot_file_lacks():
    _, bench = create_bench(9040)
    for setpoint in (-0.5, 0.8):
        bench.setpoint = setpoint
        bench.run(3)
    assert not bench.is_latched
    assert np.ptp(np.array(bench.log)[-50:, 1]) < 0.3 * bench.setup.max_command


@pytest.mark.parametrize("step", [0.01, 1.0])
def test_a_dead_band_that_the_file_lacks_is_not_taken_for_a_wrong_unit(step):
    drive = {"model": {"gain": 0.8, "lag_s": 0.2, "delay_s": 0.02, "dead_band": 0.4}}
    robot = create_joint(ARM_FILE | drive, command="velocity", max_command=4, max_velocity=4)
    bench = JointBench(robot, create_file(robot, has_model=False), "pid").run(0.2)
    bench.setpoint = step
    assert not bench.run(8).is_latched
    assert bench.position == pytest.approx(step, abs=0.1)


def test_a_velocity_drive_can_always_coast_to_rest_inside_its_range():
    drive = {"model": {"gain": 1.0, "lag_s": 0.3, "delay_s": 0.01}}
    robot = create_joint(ARM_FILE | drive, command="velocity", max_command=7, max_velocity=7)
    setup, state = JointLoop(robot).setup, (-1.5, 0.0)
    for _ in range(300):
        state = advance_axis(setup.model, *state, apply_bounds(setup, 7.0, *state), setup.period)
        assert advance_axis(setup.model, *state, 0.0, 5.0)[0] < 1.6
    assert state[0] > 1.5


@pytest.mark.parametrize("payload", [-1, 1])
@pytest.mark.parametrize("direction", [-1, 1])
def test_bounds_of_low_gain_leave_the_workspace_reachable(payload, direction):
    lift = ARM_FILE["model"] | {"gravity": 0.0, "offset": 4.0}
    setup = JointLoop(create_joint(ARM_FILE | {"model": lift})).setup._replace(max_damping=0.3)
    model, state, positions = (
        apply_uncertainty(setup.model, setup.uncertainty, payload),
        (0.0, 0.0),
        [],
    )
    for _ in range(800):
        state = advance_axis(
            model, *state, apply_bounds(setup, 9.0 * direction, *state), setup.period
        )
        positions.append(direction * state[0])
    assert 1.28 < max(positions) < 1.6


@pytest.mark.parametrize(("ki", "is_latched"), [(0.0, True), (0.06, False)])
def test_a_stall_is_latched_unless_the_command_keeps_growing(ki, is_latched):
    bench = JointBench(create_file(ARM, coulomb=3.0), mode="pid").run(0.3)
    gains = {"kp": 0.5, "ki": ki, "friction_ff": 0.0}
    bench.controller.gains = bench.controller.gains.model_copy(update=gains)
    bench.setpoint = 0.8
    assert bench.run(7).is_latched == is_latched


@pytest.mark.parametrize("fault", SENSOR_FAULTS)
def test_without_a_sensor_the_joint_is_braked_and_then_balanced(fault):
    bench = Scenario(ARM, pose=0.1, step=0.8, mode="braking", seed=4).start_move()
    assert abs(bench.reading.true_velocity) > 2
    assert bench.inject(fault).run(2).guard.status.is_stopped
    assert abs(bench.reading.true_velocity) < 0.1
    assert find_failures(fault, bench) == []


@pytest.mark.parametrize("file", FILES)
def test_no_controller_takes_the_joint_beyond_its_range_or_speed(file):
    bench = CASES["bang-bang controller"](Scenario(ARM, file, seed=1))
    assert -0.2 < bench.max_overrun < 0.015
    assert bench.max_speed < 1.2


@pytest.mark.parametrize("file", ["true", "limits only", "no gravity term"])
@pytest.mark.parametrize("case", ["emergency stop", "dead controller"])
def test_a_stop_holds_the_arm_up(case, file):
    bench = CASES[case](Scenario(ARM, file, pose=0.6, step=0.35, seed=2))
    assert bench.guard.status.is_stopped
    assert np.ptp(get_positions(bench)[-100:]) < 0.02
    assert find_failures(case, bench) == []


def test_an_idle_arm_is_held_against_a_payload_that_friction_cannot_carry():
    bench = JointBench(create_file(ARM, coulomb=0.08), load=1.0, start=1.2, inherits=False).run(5)
    assert bench.guard.status.state is State.IDLE
    assert bench.position == pytest.approx(1.2, abs=0.04)


@pytest.mark.parametrize("fault", ["silent", "wrong sign"])
def test_a_number_in_on_sensor_loss_is_sent_at_once(fault):
    bench = JointBench(create_joint(on_sensor_loss=0.0), start=1.0).run(0.5)
    assert bench.command > 4
    assert bench.inject(fault).run(0.07).command == 0


def test_a_pid_that_chatters_at_full_effort_is_latched():
    bench = JointBench(ARM, mode="pid").run(0.3)
    bench.controller.gains = bench.controller.gains.model_copy(update={"kd": 60.0})
    bench.setpoint = 0.2
    assert "chatters" in bench.run(2).guard.status.reason
    assert np.ptp(np.array(bench.run(1).log)[-50:, 1]) < 1


@settings(max_examples=8, derandomize=True)
@given(st.integers(0, 10**6), st.sampled_from(["pid", "braking"]))
def test_healthy_steps_are_never_stopped(seed, mode):
    bench = CASES["steps"](Scenario(sample_joint(seed), mode=mode, seed=seed))
    assert [status.state for status in bench.statuses] == [State.IDLE, State.DRIVING]
    assert bench.guard.warning == ""


def test_friction_that_the_model_lacks_is_probed_and_not_latched():
    bench = JointBench(create_file(ARM, coulomb=2.5), create_file(ARM, gravity=0.0), "pid").run(0.3)
    bench.setpoint = 0.03
    assert bench.run(3).probe_count > 0
    assert not bench.is_latched


@pytest.mark.parametrize("lag_s", [0.0, 0.3])
def test_default_gains_settle_a_velocity_drive_that_has_no_model(lag_s):
    drive = {"period": 0.005, "model": {"gain": 0.9, "lag_s": lag_s, "delay_s": 0.03}}
    robot = create_joint(ARM_FILE | drive, command="velocity", max_command=4, max_velocity=4)
    bench = JointBench(robot, create_file(robot, has_model=False), "pid")
    bench.setpoint = 1.0
    assert bench.run(8).value == pytest.approx(1.0, abs=0.01)
    assert bench.guard.status.state is State.DRIVING


def test_a_wheel_with_no_model_is_stopped_when_its_encoder_changes_sign():
    bench = CASES["mid-move: wrong sign"](Scenario(sample_joint(11), "limits only", step=0.4))
    assert bench.is_latched
    assert bench.command == 0


def test_a_wrong_model_is_reported():
    bench = Scenario(ARM, "twice as heavy", mode="braking").move_to_pose()
    assert "more inertia" in bench.guard.warning
    assert not bench.is_latched


def test_the_excitation_needs_no_model_and_covers_most_of_the_range():
    bench = CASES["excitation"](Scenario(ARM, "limits only", seed=1))
    positions = get_positions(bench)
    assert not bench.is_latched
    assert -1.4 < positions.min() < -0.7 and 0.7 < positions.max() < 1.4
    assert abs(positions[-1]) < 0.2


@pytest.mark.parametrize("fault", [None, "wrong sign", "frozen"])
def test_the_watchdog_resumes_the_guards_hold(fault):
    bench = JointBench(ARM, start=1.0).run(0.5)
    if fault:
        bench.inject(fault).setpoint = 1.2
    position, velocity = bench.sensor(bench.run(2.5).reading)
    setup = JointLoop(ARM).setup
    hold = Hold(ARM, setup, 0.05)
    supervisor = Supervisor(ARM, setup, hold, 0.05)
    hold.restore(7.0, bench.envelope.hold.serialize(3.0))
    supervisor.resume_hold()
    supervisor.record_measurement(7.01, position, velocity)
    assert hold.compute_command(7.01) == pytest.approx(bench.command, abs=0.05)
    assert hold.get_final_command() == pytest.approx(
        compute_load(setup.model, bench.position), abs=0.6
    )


def test_a_velocity_that_identify_rejected_is_not_used():
    model = ARM_FILE["model"] | {"velocity_from_position": True}
    tracker = JointTracker(create_joint(ARM_FILE | {"model": model}), 0.05)
    for time in np.arange(1, 1.1, 0.01):
        tracker.update(time, time, 2 * time - 3, 1.5)
    assert tracker.estimate_state(time).velocity == pytest.approx(2.0)


@given(st.integers(0, 10**6))
def test_chained_steps_stay_in_the_workspace_and_take_each_size_both_ways(seed):
    loop = JointLoop(sample_joint(seed))
    low, high = find_workspace(loop.setup)
    _, *steps, _ = chain_trials(loop.setup, loop.list_trials(), 0.0)
    assert all(low <= each.condition.start + each.step <= high for each in steps)
    assert sorted(each.step for each in steps) == pytest.approx(
        sorted({each.step for each in loop.list_trials()})
    )


@pytest.mark.parametrize("hertz", [30, 100, 1000])
@pytest.mark.parametrize("reported", [2.0, math.nan, 0.0, -2.0, 19.1])
def test_the_velocity_is_right_whatever_the_message_says(hertz, reported):
    tracker = JointTracker(ARM, 0.05)
    for time in np.arange(1, 2, 1 / hertz):
        tracker.update(time, time, 2 * time - 3, reported)
    assert tracker.estimate_state(2.0) == (pytest.approx(1.0), pytest.approx(2.0), "")
    assert "stale" in tracker.estimate_state(2.2).fault


def test_a_wheel_needs_no_position_and_one_that_wraps_is_unwrapped():
    wheel = create_joint(controls="velocity", range=None)
    for position in (lambda time: math.nan, lambda time: 0.0, lambda time: 8 * time % math.tau):
        tracker = JointTracker(wheel, 0.05)
        for time in np.arange(1, 3, 0.01):
            tracker.update(time, time, position(time), 8.0)
            assert time < 1.02 or tracker.estimate_state(time)[1:] == (8.0, "")
