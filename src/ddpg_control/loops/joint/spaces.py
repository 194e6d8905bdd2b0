"""The tuner's search space for the gains of each of a joint's controllers."""

import math
from functools import partial
from itertools import product

from ddpg_control.control.joint import classical, ros2_control
from ddpg_control.control.joint.classical import JointController
from ddpg_control.control.joint.gains import JointPidGains, compute_natural_scales
from ddpg_control.control.joint.planner import PlannerGains, create_joint_planner
from ddpg_control.control.joint.ros2_control import Ros2ControlGains
from ddpg_control.control.joint.setup import JointSetup
from ddpg_control.control.joint.variant import NODE_LATENCY_S
from ddpg_control.control.planner import DELAY_MARGIN_S
from ddpg_control.loops.loop import GainSpace
from ddpg_control.models.model import UNLIMITED

PHASE_FOR_DELAY = 0.55
"""The maximum phase lag, rad, of the delay at `pid_controller`'s crossover."""
PID_DETUNING = {"kp": 0.9, "ki": 0.85, "kd": 0.95, "friction_ff": 0.9}
PLANNER_DETUNING = {"brake": 0.95, "lead_s": 1.15, "aim": 0.75, "caution": 1.05}
ROS2_CONTROL_DETUNING = {"p": 0.9, "i": 0.85, "d": 0.95}


def _select_pid_latency(setup: JointSetup) -> float:
    """A PID at a rigid joint's limit need only settle under latency."""
    return NODE_LATENCY_S if setup.max_damping < UNLIMITED else 0.0


def build_pid_space(setup: JointSetup) -> GainSpace:
    """The PID's search space. A feed-forward is searched if the model has its term."""
    k, damping, _ = compute_natural_scales(setup)
    model, total_delay_s, max_command = setup.model, setup.total_delay_s, setup.max_command
    kp, kd = (
        (damping, damping * total_delay_s) if setup.controls_velocity else (damping * k, damping)
    )
    ranges = {
        "kp": (kp / 30, 20 * kp),
        "ki": (kp * k / 300, 40 * kp * k),
        "kd": (kd / 300, 4 * kd),
        "filter_s": (total_delay_s / 100, 3 * total_delay_s),
        "i_limit": (max_command / 1000, max_command),
    }
    if model.gravity or model.offset or model.stiffness:
        ranges["gravity_ff"] = (0.6, 1.5)
    if model.coulomb or model.dead_band:
        ranges["friction_ff"] = (0.05, 4.0)
    if setup.controls_velocity and model.viscous:
        ranges["kf"] = (model.viscous / 30, 2 * model.viscous)
    build = partial(
        JointController,
        setup=setup,
        kernel=classical.compute_pid_command,
        names=classical.PID_GAINS,
    )
    fixed = {"kf": float(f"{model.viscous:.4g}")}
    space = GainSpace(
        build, JointPidGains, ranges, 0.0, fixed, latency_s=_select_pid_latency(setup)
    )
    return space._replace(feedback_gains=("kp", "kd"), detuning=PID_DETUNING)


def build_planner_space(setup: JointSetup) -> GainSpace:
    """The planner's search space. A more uncertain delay gives gentler starting gains.

    With plant variants, it may also start from gains under `setup.max_damping`, and from an
    estimator that does not take their motion for a change of the load.
    """
    period, delay_uncertainty_s = setup.period, setup.period + 2 * setup.uncertainty.delay_s
    ranges = {
        "brake": (0.4, 1.2),
        "lead_s": (period / 20, 20 * delay_uncertainty_s),
        "aim": (0.02, 3.0),
        "caution": (0.1, 10.0),
        "follow": (0.15 * period / delay_uncertainty_s, 1.5),
        "zone": (0.05, 1.5),
        "calm": (0.03, 1.0),
        "latency_s": (NODE_LATENCY_S / 20, NODE_LATENCY_S),
    }
    start = dict(
        PlannerGains(lead_s=delay_uncertainty_s, follow=0.8 * period / delay_uncertainty_s)
    )
    fixed = {"max_latency_s": 1.5 * DELAY_MARGIN_S}
    start |= fixed | {"latency_s": NODE_LATENCY_S / 8}
    other_starts = [
        start | {"lead_s": delay_uncertainty_s + factor * NODE_LATENCY_S} for factor in (0.5, 1.5)
    ]
    if setup.max_damping < UNLIMITED:
        follow = min(setup.damping * period / setup.model.inertia, 0.5)
        lag_s = min(period / follow, 1 / compute_natural_scales(setup)[0])
        ranges |= {
            "brake": (0.1, 1.2),
            "lead_s": (period / 2, 15 * lag_s),
            "follow": (follow / 5, 1.5),
            "zone": (0.02, 1.5),
            "latency_s": (NODE_LATENCY_S / 10, 3 * NODE_LATENCY_S),
            "max_latency_s": (DELAY_MARGIN_S / 10, 2 * DELAY_MARGIN_S),
            "force_noise": (0.001, 3.0),
            "load_drift": (0.001, 3.0),
        }
        start |= {"latency_s": NODE_LATENCY_S / 2, "force_noise": 0.003, "load_drift": 0.003}
        gentle = start | {"brake": 0.6, "aim": 0.1, "calm": 0.8}
        other_starts = [
            gentle
            | {"follow": follow * factor, "lead_s": lead * lag_s / factor}
            | {"force_noise": force_noise, "load_drift": force_noise * drift}
            for factor, lead, force_noise, drift in product(
                (0.7, 1.8), (1.5, 3.5), (0.03, 0.3), (0.1, 0.8)
            )
        ]
    space = GainSpace(
        partial(create_joint_planner, setup=setup), PlannerGains, ranges, budget_factor=1.5
    )
    space = space._replace(fixed=fixed, start=start, alternative_starts=other_starts)
    return space._replace(
        latency_s=DELAY_MARGIN_S, feedback_gains=("follow",), detuning=PLANNER_DETUNING
    )


def build_ros2_control_spaces(setup: JointSetup, jitter: float) -> dict[str, GainSpace]:
    """`pid_controller`'s, for each of its anti-windup strategies.

    It runs without the guard, and under gravity no gains may keep every tolerance. So the ranges
    themselves keep a phase margin, and keep the derivative's noise within `jitter`. With
    friction, `i` may exceed that margin: a fast integral under a low clamp compensates friction.
    """
    unguarded = setup._replace(
        min_position=-UNLIMITED, max_position=UNLIMITED, max_velocity=UNLIMITED
    )

    def create_controller(gains: Ros2ControlGains) -> JointController:
        controller = JointController(
            gains, unguarded, ros2_control.compute_command, ros2_control.GAINS
        )
        controller.values.append(ros2_control.compute_feedback_limit(setup, gains.feedforward_gain))
        return controller

    model = setup.model
    max_command = setup.max_command
    total_delay_s = setup.total_delay_s + setup.period / 2
    crossover = PHASE_FOR_DELAY / total_delay_s
    damping = min(model.inertia * crossover + model.viscous / 2, 3 * setup.max_damping)
    if setup.controls_velocity:
        p, i, d = damping, (damping + model.viscous / 2) * crossover, model.inertia / 4
    else:
        d = min(damping, jitter * setup.period / (math.sqrt(2) * setup.position_noise + 1e-12))
        p = (d + model.viscous) * crossover / 2
        i = p * crossover * (3 if model.coulomb else 1 / 3)
    min_i_clamp = (
        min(max(abs(model.gravity) + abs(model.offset), max_command / 500), max_command) / 2
    )
    ranges = {
        "p": (p / 100, p),
        "i": (i / 10_000, i),
        "d": (d / 300, d),
        "i_clamp": (min_i_clamp, max_command),
    }
    if setup.controls_velocity:
        max_feedforward = 0.98 * max_command / setup.max_velocity
        ranges["feedforward_gain"] = (max_feedforward / 100, max_feedforward)
    tracking = {"tracking_time_constant": (setup.period, 300 * total_delay_s)}
    space = GainSpace(create_controller, Ros2ControlGains, ranges, feedback_gains=("p", "d"))
    space = space._replace(detuning=ROS2_CONTROL_DETUNING, latency_s=_select_pid_latency(setup))
    return {
        "conditional_integration": space,
        "back_calculation": space._replace(ranges=ranges | tracking),
    }
