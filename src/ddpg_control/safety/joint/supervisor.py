"""Checks every measurement against the commands, whoever computed them, before the hold uses it.

Feedback from a faulty sensor drives a joint into its end stop. So a fault does not only latch a
stop: it also changes how the hold uses the sensor.
"""

import math
from collections import deque

from ddpg_control.control.joint.robot import JointRobot
from ddpg_control.control.joint.setup import JointSetup
from ddpg_control.models.rigid import Dynamics, compute_load
from ddpg_control.safety.joint.hold import Hold
from ddpg_control.safety.joint.plausibility import (
    MAX_GAP_S,
    MIN_REST_S,
    PolarityCheck,
    VelocityCheck,
    check_load,
    check_mirror,
    find_polarity,
)
from ddpg_control.safety.joint.response import ResponseCheck
from ddpg_control.safety.joint.scales import NO_STATE, JointState, Scales
from ddpg_control.safety.joint.sensor_scale import SensorScaleCheck
from ddpg_control.safety.monitor import Monitor, Sample

MAX_POLARITY_CHANGES = 2
"""The second change undoes a first that an external force caused. A third disables the sensor."""
MAX_INERTIA_RATIO = 3.0
LOAD_TIMEOUT_S = 0.2
"""Backlash and flexibility can mislead the estimate of the load for this long."""
MIRROR_TIMEOUT_S = 0.3
"""A random value can equal the negated state, so a change of sign is provisional for this long.
Another jump or a gap in that time disables the sensor."""
REVERSED = (
    "the joint moves against its commands: the sensor or the drive has the wrong sign, "
    "or something pushes the joint"
)
DISCONTINUOUS = "the joint's measurements jumped: it hit something, or the sensor failed"
TOO_SLOW = (
    "the joint moves far less than commanded, or the other way: the sensor has the wrong unit or "
    "the wrong sign, or something holds the joint back"
)
WRONG_LOAD = (
    "the joint's load is far from its robot file's: the sensor has the wrong zero or unit, the "
    "payload has changed, or something pushes the joint"
)


class Supervisor(Monitor):
    """Call `record_measurement` in every period. `detect_fault` then reports a new fault once.

    Attributes:
        has_fault: Whether a check has failed since `reset`.
        is_load_suspect: Whether the estimated load is unlikely under the robot file's model.
    """

    checks_controller = False

    def __init__(self, robot: JointRobot, setup: JointSetup, hold: Hold, timeout_s: float) -> None:
        self._setup, self._hold, self._timeout_s = setup, hold, timeout_s
        self._scales = Scales.from_robot(robot, setup)
        # A hinge's file without a gravity term may come from a log that could not identify one.
        has_load_term = robot.joint.unit == "m" or bool(setup.model.gravity or robot.mjcf)
        self._checks_load = self._scales.is_effort and robot.is_load_known and has_load_term
        self.reset()

    @property
    def is_overriding(self) -> bool:
        return self.response.probe is not None

    @property
    def is_scale_unknown(self) -> bool:
        """Whether a velocity drive has yet to show that its sensor has the unit of its commands."""
        return bool(self._velocity and not self._velocity.is_confirmed)

    def reset(self) -> None:
        arguments = self._setup, self._scales, self._hold
        self.response = ResponseCheck(*arguments, self._timeout_s)
        self._polarity = PolarityCheck(*arguments)
        self.sensor_scale = SensorScaleCheck(*arguments)
        self._velocity = None if self._scales.is_effort else VelocityCheck(*arguments)
        self._previous, self._rest_model, self._rest_position = NO_STATE, self._hold.model, math.nan
        self.has_fault, self._fault, self._polarity_changes = False, "", 0
        self.is_load_suspect = False
        self._moved_at = self._plausible_at = self._mirrored_at = -math.inf
        self._history: deque[tuple[JointState, Dynamics]] = deque()
        """The recent measurements, each with the model from before it was used."""

    def resume_hold(self) -> None:
        """Start again on a hold that was restored from another process."""
        self.reset()
        self.response.resume_hold()

    def detect_fault(self, time: float, sample: Sample) -> str:
        fault, self._fault = self._fault, ""
        return fault

    def record_measurement(self, time: float, position: float, velocity: float) -> bool:
        """Process a measurement, NaN if there is none, and return whether the hold has used it."""
        hold = self._hold
        if not (hold.polarity and math.isfinite(position + velocity)):
            hold.start_open_loop()
            return False
        state = JointState(time, hold.polarity * position, hold.polarity * velocity)
        if not self.response.probe and (factor := self._find_polarity(state)) < 1:
            self._report(REVERSED if factor else DISCONTINUOUS)
            hold.polarity *= factor
            if not factor:  # The latest measurements may have passed only by chance.
                start, model = self._history[0]
                hold.replace_model(model, 0.0)
                hold.start_open_loop(start)
                return False
            state, self._mirrored_at = JointState(time, -state.position, -state.velocity), time
        if time - self._previous.time > self._timeout_s:
            self._polarity.clear_history()
        self._previous = state
        self._history.append((state, hold.model))
        is_provisional = time - self._mirrored_at < MIRROR_TIMEOUT_S
        while not is_provisional and time - self._history[0][0].time > MAX_GAP_S:
            self._history.popleft()
        self._report(self.response.update(state))
        if self.response.probe:
            # A braked joint stands under any command, so such a rest says nothing of its load.
            if self.has_fault:
                self._polarity.clear_history()
            else:
                self._polarity.is_reversed(state)
            return False
        hold.record_measurement(state)
        if hold.commands:
            self._check_motion(state)
        return True

    def _find_polarity(self, state: JointState) -> float:
        scales, previous, inertia = self._scales, self._previous, self._hold.model.inertia
        inertia = min(inertia, self._setup.model.inertia) if scales.has_model else inertia
        factor = find_polarity(self._setup, scales, inertia, previous, state)
        if previous.time - self._mirrored_at < MIRROR_TIMEOUT_S:
            return float(factor > 0 and state.time - previous.time <= MAX_GAP_S)
        products = state.position * previous.position, state.velocity * previous.velocity
        if factor > 0 and min(products) < 0:
            states = [*(earlier for earlier, _ in self._history), state]
            is_possible, is_certain = check_mirror(scales, self._hold, inertia, states)
            if is_certain:
                return -1.0
            if is_possible:  # The sign must be confirmed again.
                self._polarity = PolarityCheck(self._setup, scales, self._hold)
        return factor

    def _check_motion(self, state: JointState) -> None:
        scales, hold = self._scales, self._hold
        if self._velocity:
            self._report(TOO_SLOW if self._velocity.detect_shortfall(state) else "")
            return
        is_at_rest = hold.is_at_rest(state.time)
        if abs(state.velocity) > 2 * scales.rest_speed:
            self._moved_at = state.time
        if state.time - self._moved_at > 2 * MIN_REST_S or math.isnan(self._rest_position):
            self._rest_model, self._rest_position = hold.model, state.position
        if self._polarity.is_reversed(state):
            self._reverse_polarity(state)
        elif scales.has_model and not self.has_fault:
            self._report(self._check_model(state, is_at_rest))
            if self.has_fault and not is_at_rest:  # The fit has absorbed the controller's push.
                hold.replace_model(self._rest_model._replace(inertia=hold.model.inertia), 1.0)

    def _check_model(self, state: JointState, is_at_rest: bool) -> str:
        """The fault, if any, that a comparison with the robot file's model shows."""
        setup, hold = self._setup, self._hold
        if self.sensor_scale.detect_shortfall(state):
            return TOO_SLOW
        if hold.is_active and not is_at_rest:  # The hold's estimate is in a transient.
            return ""
        max_inertia = MAX_INERTIA_RATIO * (setup.model.inertia + abs(setup.uncertainty.inertia))
        if hold.model.inertia > max(max_inertia, 4 * setup.period * setup.model.viscous):
            return TOO_SLOW
        if not self._checks_load:
            return ""
        self.is_load_suspect, is_impossible = check_load(setup, hold.model, state.position)
        if not is_impossible:
            self._plausible_at = state.time
            return ""
        return WRONG_LOAD if is_at_rest or state.time - self._plausible_at > LOAD_TIMEOUT_S else ""

    def _reverse_polarity(self, state: JointState) -> None:
        """Hold on the negated measurements. The load's dependence on them is unknown."""
        hold = self._hold
        if self._polarity.is_confirmed and not self.has_fault:
            # Negating correct measurements gives positive feedback. So with a sign that was
            # confirmed, latch first, and negate only if the joint also diverges under the hold.
            self._report(REVERSED)
            self._polarity.clear_history()
            return
        self._report(REVERSED)
        self._polarity_changes += 1
        offset = self._polarity.estimate_mirrored_load() if self._scales.has_model else math.nan
        if not abs(offset) < self._setup.max_command:
            offset = compute_load(self._rest_model, self._rest_position)
        model = self._rest_model._replace(gravity=0.0, stiffness=0.0, offset=offset)
        if self._polarity_changes > MAX_POLARITY_CHANGES:
            hold.replace_model(model, 0.0)
            hold.start_open_loop(state._replace(velocity=0.0))
            return
        hold.replace_model(model, -hold.polarity)
        self._previous = hold.state
        self._history = deque([(hold.state, hold.model)])
        self._polarity.clear_history()
        self.response.clear_history()

    def _report(self, fault: str) -> None:
        if fault and not self.has_fault:
            self.has_fault, self._fault = True, fault
