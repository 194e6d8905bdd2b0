import math
from itertools import pairwise

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from ddpg_control.control.axis import wrap_angle
from ddpg_control.control.braking import Braking
from ddpg_control.control.controller import Measurement
from ddpg_control.control.gains import select_default_gains
from ddpg_control.control.pid import Pid
from ddpg_control.control.robot import Robot, TurningModel
from ddpg_control.launcher.settings import resolve_settings
from ddpg_control.loops.heading.trials import create_step_trials
from ddpg_control.policy.observation import PolicyController
from ddpg_control.policy.policy import SHIPPED_POLICY_DIRECTORY, Policy
from ddpg_control.safety.guard import STOP_COMMAND_COUNT, Guard
from ddpg_control.safety.heading import STOP, HeadingEnvelope
from ddpg_control.safety.monitor import Command, Sample
from ddpg_control.safety.status import NO_BASE
from ddpg_control.sim.axis_environment import run_trial
from ddpg_control.sim.ground_robot import create_plant
from ddpg_control.sim.plant import Condition

ROBOT = Robot(max_yaw_rate=3, max_yaw_accel=5, model=TurningModel(gain=1, lag_s=0.05, delay_s=0.05))
SLOW = Robot(max_yaw_rate=1, max_yaw_accel=0.3, model=TurningModel(gain=1, lag_s=0.3, delay_s=0.2))
SETTINGS = resolve_settings("guard", {}, ROBOT, "test")
PERIOD = ROBOT.period


def create_guard(robot, *controllers, **options) -> Guard:
    envelope = HeadingEnvelope(SETTINGS.divergence, robot, options.get("lockstep", False))
    return Guard(SETTINGS, envelope, *controllers, **options)


class GuardedLoop:
    """A guard in real time between a plant, a PID and a substitute for the policy."""

    def __init__(self, policy=None, robot=ROBOT, sign=1, **options):
        self.guard = create_guard(robot, "ddpg" if policy else "pid", "pid", **options)
        self.policy, self.pid, self.sign = policy, Pid(select_default_gains(robot), robot), sign
        self.plant = create_plant(robot)
        self.reading = self.plant.reset(Condition(), 0)
        self.setpoint, self.is_sensor_active, self.period_count, self.applied = 1.0, True, 0, 0.0
        self.sent, self.statuses = [], []

    def run(self, seconds) -> "GuardedLoop":
        for _ in range(round(seconds / PERIOD)):
            self.period_count += 1
            now, heading = self.period_count * PERIOD, self.sign * self.reading.position
            measurement = Measurement(
                wrap_angle(self.setpoint - heading), self.sign * self.reading.velocity, self.applied
            )
            if self.is_sensor_active:
                self.guard.process_sample(
                    now, Sample(self.period_count, measurement.error, measurement.rate, heading)
                )
                self.guard.submit_command("pid", self.period_count, self.pid.command(measurement))
                if self.policy and (requested := self.policy(measurement)) is not None:
                    self.guard.submit_command("ddpg", self.period_count, requested)
            self.decide(now)
            if self.guard.deadline < now + PERIOD:
                self.decide(self.guard.deadline + 1e-9)
            self.reading = self.plant.step(self.applied, 0.0)
        return self

    def decide(self, now):
        if command := self.guard.select_command(now):
            self.applied = command.value
            self.sent.append((now, self.applied))
        if self.statuses[-1:] != [str(self.guard.status)]:
            self.statuses.append(str(self.guard.status))

    @property
    def max_command_change(self):
        return max(abs(b - a) for (_, a), (_, b) in pairwise(self.sent))


def compute_p_command(measurement):
    return 2 * measurement.error


any_floats = st.floats() | st.floats(-4, 4)
events = st.one_of(
    st.tuples(st.just("period"), st.floats(-3, 3), any_floats, any_floats),
    st.tuples(st.just("period"), st.floats(0, 3), st.floats(1, 1e9), st.floats(1, 1e9)),
    st.tuples(st.just("sample"), st.integers(0, 3), any_floats, any_floats, any_floats),
    st.tuples(st.just("command"), st.sampled_from(["ddpg", "pid"]), st.integers(0, 3), any_floats),
    st.tuples(st.just("speed"), any_floats),
    st.tuples(st.just("connect"), st.booleans()),
    st.tuples(st.just("switch"), st.sampled_from(["ddpg", "pid"])),
    st.sampled_from([("stop", "test"), ("release",), ("setpoint",)]),
)
bursts = st.tuples(st.floats(0, 0.06) | st.floats(0, 0.4), events, st.integers(1, 20))


@settings(max_examples=300)
@example(
    [(0.0, ("period", 0.0, 1.0, 1.0), 3)]
    + [(0.0, event, 1) for event in (("connect", False), ("connect", True), ("period", 0, 1, 0))],
    True,
)
@given(st.lists(bursts, max_size=25), st.booleans())
def test_no_sequence_of_inputs_exceeds_the_limits(script, lockstep):
    guard = create_guard(ROBOT, "ddpg", "pid", lockstep=lockstep)
    now, stamp, sent = 0.0, 10, [(0.0, 0.0)]
    for gap, (event, *values), repeats in script:
        for _ in range(repeats):
            now, stamp = now + gap, stamp + 1
            if event == "period":
                guard.process_sample(now, Sample(stamp, values[0], 0.0, 0.0))
                guard.submit_command("ddpg", stamp, values[1])
                guard.submit_command("pid", stamp, values[2])
            elif event == "sample":
                guard.process_sample(now, Sample(*values))
            elif event == "command":
                guard.submit_command(*values)
            elif event == "speed":
                guard.speed = values[0]
            elif event == "connect":
                guard.is_base_connected = values[0]
            elif event == "switch":
                guard.switch_controller(*values)
            elif event == "setpoint":
                guard.needs_setpoint = False
            else:
                getattr(guard, event)(*values)
            if (command := guard.select_command(now)) is None:
                continue
            assert abs(command.value) <= ROBOT.max_yaw_rate
            assert abs(command.speed) <= ROBOT.max_speed
            if guard.latch_reason or str(guard.status).startswith(("stopped", "idle")):
                assert command == STOP
            if command == STOP:
                sent = [(now, 0.0)]
                continue
            assert abs(command.value - sent[-1][1]) <= ROBOT.max_change + 1e-12
            for earlier_time, earlier_command in sent[-30:] if not lockstep else ():
                allowed = ROBOT.max_yaw_accel * (now - earlier_time + 2 * PERIOD)
                assert abs(command.value - earlier_command) <= allowed + 1e-9
            sent.append((now, command.value))


def test_no_command_is_sent_without_setpoint():
    loop = GuardedLoop()
    loop.setpoint, loop.guard.speed = math.nan, 0.3
    assert loop.run(2).sent == []
    assert loop.statuses == ["idle"]


def test_sensor_timeout_sends_stops_then_resumes_with_ramp():
    loop = GuardedLoop().run(0.4)
    lost_at, count, loop.is_sensor_active = loop.period_count * PERIOD, len(loop.sent), False
    assert loop.applied > 1
    zeros = loop.run(2).sent[count:]
    assert [command for _, command in zeros] == [0.0] * STOP_COMMAND_COUNT
    assert zeros[0][0] - lost_at <= 0.25
    loop.is_sensor_active = True
    assert abs(loop.run(PERIOD).applied) <= ROBOT.max_change
    assert loop.run(4).reading.true_position == pytest.approx(1, abs=0.02)


def test_reconnected_base_is_ramped_from_zero():
    loop = GuardedLoop().run(0.4)
    loop.guard.is_base_connected = False
    assert loop.run(PERIOD).applied == 0
    loop.run(1).guard.is_base_connected = True
    assert 0 < abs(loop.run(PERIOD).applied) <= ROBOT.max_change
    assert loop.statuses == ["pid", str(NO_BASE), "pid"]


def test_a_repeated_stamp_is_held_only_until_it_is_stale():
    guard = create_guard(ROBOT, "pid")
    sent = []
    for period in range(6):
        guard.process_sample(period * PERIOD, Sample(7, 1.0, 0.0, 0.0))
        guard.submit_command("pid", 7, 1.0)
        sent.append(guard.select_command(period * PERIOD))
    assert sent[:5] == [(0.25, 0), None, None, None, STOP]


def test_an_emergency_stop_holds_until_released_and_given_a_new_setpoint():
    loop = GuardedLoop().run(0.4)
    loop.guard.stop("emergency stop")
    assert loop.guard.select_command(0.41) == STOP
    loop.run(1).guard.release()
    assert loop.run(1).applied == 0
    loop.guard.needs_setpoint = False
    assert loop.run(PERIOD).applied != 0
    assert loop.statuses == ["pid", "stopped: latched: emergency stop", "idle", "pid"]


@pytest.mark.parametrize(
    ("output", "reason"),
    [(None, "does not answer"), (math.nan, "not finite"), (math.inf, "finite")],
)
def test_the_pid_takes_over_within_three_periods_with_no_jump(output, reason):
    loop = GuardedLoop(compute_p_command).run(0.3)
    loop.policy = lambda measurement: output
    loop.run(4)
    assert max(b - a for (a, _), (b, _) in pairwise(loop.sent)) < 3 * PERIOD
    assert loop.max_command_change <= ROBOT.max_change + 1e-12
    assert len(loop.statuses) == 2
    assert loop.statuses[1].startswith("pid: takeover") and reason in loop.statuses[1]
    assert loop.reading.true_position == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize(
    ("policy", "reason"),
    [
        (lambda measurement: -2 * measurement.error, "grows"),
        (lambda measurement: 3.0, "grows"),
        (lambda measurement: math.copysign(3, measurement.error), "oscillates"),
        (lambda measurement: 40 * measurement.error, "oscillates"),
        (lambda measurement: 0.0, "does not shrink"),
    ],
)
def test_the_pid_takes_over_from_a_diverging_policy(policy, reason):
    loop = GuardedLoop(policy).run(15)
    assert len(loop.statuses) == 2 and reason in loop.statuses[1]
    assert loop.max_command_change <= ROBOT.max_change + 1e-12
    assert loop.reading.true_position == pytest.approx(1, abs=0.02)


def test_spin_is_detected_when_stopping_distance_masks_growth():
    coasting = ROBOT.model_copy(update={"max_yaw_accel": 0.5})
    loop = GuardedLoop(lambda measurement: 3.0, coasting)
    loop.setpoint = 3.1
    assert "takeover" in loop.run(15).statuses[1]


@pytest.mark.parametrize("policy", [None, compute_p_command])
@pytest.mark.parametrize("setpoint", [0.1, 1, 2, 3])
def test_a_sensor_of_the_wrong_sign_ends_in_a_latched_stop(policy, setpoint):
    loop = GuardedLoop(policy, sign=-1)
    loop.setpoint = setpoint
    loop.run(3 if setpoint <= 1 else 15)
    assert loop.statuses[-1].startswith("stopped: latched: pid failed")
    assert loop.applied == 0
    assert abs(sum(command for _, command in loop.sent)) * PERIOD < math.tau


@pytest.mark.parametrize("options", [{}, {"exploring": True}])
def test_a_sensor_that_freezes_at_rest_stops_the_robot_within_a_second(options):
    loop = GuardedLoop(compute_p_command, **options).run(4)
    frozen = loop.reading._replace(velocity=0.0)
    loop.plant.step, loop.setpoint = lambda *_: frozen, 3.0
    count = len(loop.sent)
    assert 0 in [command for _, command in loop.run(1).sent[count + 1 :]]
    assert abs(loop.applied) <= ROBOT.max_change
    assert loop.run(6).applied == 0
    assert loop.statuses[-1].startswith("stopped: latched: the heading does not follow")


def test_blocked_robot_with_valid_sensor_is_driven_for_five_seconds():
    loop = GuardedLoop()
    step = loop.plant.step
    loop.plant.step = lambda *_: step(0.0, 0.0)
    assert loop.run(5.5).statuses == ["pid"]


@pytest.mark.parametrize("values", [(1e300, 0, 0), (0, -1e300, 0), (0, 0, 1e300), (math.inf, 0, 0)])
def test_out_of_range_measurement_becomes_nan(values):
    assert all(map(math.isnan, Sample(1, *values).sanitize_values()[1:]))
    assert Sample(1, math.nan, 1.0, 2.0).sanitize_values()[2:] == (1, 2)


def test_robot_stops_when_fallback_also_times_out():
    guard, sent = create_guard(ROBOT, "ddpg", "pid"), []
    for period in range(20):
        guard.process_sample(period * PERIOD, Sample(period, 1.0, 0.0, 0.0))
        if period < 3:
            guard.submit_command("ddpg", period, 1.0)
        sent.append(guard.select_command(period * PERIOD))
    assert sent.index(STOP) * PERIOD - 3 * PERIOD <= 0.25
    assert str(guard.status) == "stopped: no command from ddpg"


def test_guard_stall_does_not_trigger_takeover():
    guard = create_guard(ROBOT, "ddpg", "pid")
    guard.process_sample(0, Sample(1, 1.0, 0.0, 0.0))
    assert guard.select_command(0) is None
    for now, controller in [(0.1, "pid"), (0.101, "ddpg")]:
        guard.submit_command(controller, 1, 1.0)
        guard.select_command(now)
    assert str(guard.status) == "ddpg"


def test_exploration_is_not_divergence():
    assert GuardedLoop(lambda measurement: 3.0, exploring=True).run(10).statuses == ["ddpg"]


@pytest.mark.parametrize("robot", [ROBOT, SLOW])
@given(st.lists(st.tuples(st.floats(-10, 10), st.floats(0.05, 3)), max_size=8))
def test_no_setpoint_sequence_triggers_divergence(robot, setpoints):
    loop = GuardedLoop(robot=robot)
    for loop.setpoint, seconds in setpoints:
        loop.run(seconds)
    assert loop.run(3).statuses == ["pid"]


@pytest.mark.parametrize("path", [lambda t: 2.9 * t, lambda t: 5 * t, lambda t: math.sin(4 * t)])
def test_a_moving_setpoint_is_not_divergence(path):
    loop = GuardedLoop()
    for period in range(400):
        loop.setpoint = path(period * PERIOD)
        loop.run(PERIOD)
    assert loop.statuses == ["pid"]


def test_step_test_triggers_no_takeover():
    car = Robot.load()
    gains, plant = select_default_gains(car), create_plant(car)
    policy = PolicyController(Policy.load(SHIPPED_POLICY_DIRECTORY / "heading.safetensors"))
    for controller in (Pid(gains, car), Braking(gains.braking, car), policy):
        for trial in create_step_trials(car):
            record = run_trial(controller, plant, car, trial)
            monitors = HeadingEnvelope(SETTINGS.divergence, car).monitors
            for k, (heading, command) in enumerate(zip(record.value, record.command, strict=False)):
                sample = Sample(k, wrap_angle(record.setpoint - heading), record.rate[k], heading)
                for monitor in monitors:
                    assert not monitor.detect_fault(k * car.period, sample)
                    assert monitor.restrict_command(command) == command
                    monitor.record_command(k * car.period, Command(command))


@pytest.mark.parametrize(
    ("last", "status"), [(math.nan, "idle"), (0.1, "stopped: no command from excite")]
)
def test_excitation_ends_in_idle_unless_it_times_out(last, status):
    guard, sent = create_guard(ROBOT, "excite"), []
    for stamp in range(1, 20):
        guard.process_sample(stamp * PERIOD, Sample(stamp, math.nan, 0.0, 0.0))
        if stamp <= 3:
            guard.submit_command("excite", stamp, last if stamp == 3 else 0.1)
        sent += filter(None, [guard.select_command(stamp * PERIOD)])
    assert sent[0].value == 0.1
    assert (str(guard.status), sent[-1]) == (status, STOP)
