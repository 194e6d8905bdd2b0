"""The gains of a joint's classical controllers. Their units follow from the joint's own."""

from typing import Literal

from pydantic import Field

from ddpg_control.control.joint.planner import PlannerGains
from ddpg_control.control.joint.setup import JointSetup
from ddpg_control.control.pid import PidGains
from ddpg_control.schema import Schema

GRAVITY_FF = "The fraction of the model's gravity and offset that is fed forward"
FRICTION_FF = "The fraction of the model's friction that is fed forward"


class JointPidGains(PidGains):
    kp: float = Field(gt=0, description="Command per unit of error")
    ki: float = Field(0.0, ge=0, description="Command per unit of error and second")
    kd: float = Field(0.0, ge=0, description="Command per unit of the measured value's rate")
    kf: float = Field(0.0, ge=0, description="Feed-forward: command per unit of target velocity")
    gravity_ff: float = Field(1.0, ge=0, description=GRAVITY_FF)
    friction_ff: float = Field(0.0, ge=0, description=FRICTION_FF)


class JointBrakingGains(Schema):
    """With `predict`, `planner` alone is used. Without it, the other gains are the cascade's."""

    k: float = Field(gt=0, description="The outer gain near the setpoint, 1/s")
    accel: float = Field(gt=0, description="The acceleration that it plans with")
    lead_s: float = Field(0.0, ge=0, description="How far ahead it looks at the measured velocity")
    kp: float = Field(ge=0, description="Command per unit of velocity error")
    ki: float = Field(0.0, ge=0, description="Command per unit of velocity error and second")
    i_limit: float = Field(ge=0, description="The limit of the integral term")
    gravity_ff: float = Field(1.0, ge=0, description=GRAVITY_FF)
    friction_ff: float = Field(0.0, ge=0, description=FRICTION_FF)
    predict: bool = Field(False, description="Run the planner, which needs a model")
    planner: PlannerGains


class JointGains(JointPidGains):
    braking: JointBrakingGains
    refused: Literal["", "pid", "braking"] = Field(
        "", description="The controller that cannot be run, because it failed the margin test"
    )


def compute_natural_scales(setup: JointSetup) -> tuple[float, float, float]:
    """Return a well-damped loop's bandwidth (1/s), total damping and maximum deceleration."""
    model, total_delay_s = setup.model, setup.total_delay_s
    damping = setup.damping + model.viscous
    available_effort = max(
        setup.max_command - abs(model.gravity) - abs(model.offset), setup.max_command / 10
    )
    accel = min(
        available_effort / model.inertia, model.accel_limit, setup.max_steady_speed / total_delay_s
    )
    return 1 / (2 * total_delay_s + 3 * model.inertia / damping), damping, accel


def compute_default_gains(setup: JointSetup, has_model: bool) -> JointGains:
    """Conservative gains: they brake in time from the maximum speed, and do not ring.

    Without a model, nothing feeds its load forward, so the integral must carry it.
    """
    delay_s = max(setup.model.delay_s, setup.period)  # A real loop has at least this.
    setup = setup._replace(model=setup.model._replace(delay_s=delay_s))
    model, uncertainty, total_delay_s = setup.model, setup.uncertainty, setup.total_delay_s
    k, _, accel = compute_natural_scales(setup)
    inner = min(setup.damping, setup.max_command / (100 * setup.velocity_noise + 1e-12))
    ki = (inner + model.viscous) / (12 * total_delay_s)
    i_limit = setup.max_command * (1 - has_model / 2)
    follow = min(setup.damping * setup.period / model.inertia, 0.5)
    planner = PlannerGains(brake=0.6, lead_s=2 * setup.period / follow, follow=follow)
    inner_gains = {"kp": inner, "ki": ki, "i_limit": i_limit, "friction_ff": 0.8}
    cascade = JointBrakingGains(
        k=k, accel=accel / 2, lead_s=total_delay_s, planner=planner, **inner_gains
    )
    if setup.controls_velocity:
        cascade = cascade.model_copy(update={"k": 1 / (3 * total_delay_s)})
        kp, ki = inner + model.viscous / 10, ki / (1 + 3 * has_model)
        return JointGains(
            kp=kp, ki=ki, kf=model.viscous, i_limit=i_limit, friction_ff=1.0, braking=cascade
        )
    k = min(1.5 * k, 2 * accel / setup.max_steady_speed)
    if (
        model.viscous and not has_model
    ):  # A velocity drive: it bears its load, and may lag far more.
        k, i_limit = k / 2, setup.max_command / 50
    kp = k * (inner + model.viscous)
    if has_model:
        i_limit = (
            abs(uncertainty.gravity)
            + abs(uncertainty.offset)
            + model.coulomb / 5
            + kp * setup.band / 2
        )
    gains = {"kp": kp, "ki": k * kp / 4, "kd": inner, "kf": model.viscous, "friction_ff": 0.8}
    return JointGains(**gains, i_limit=i_limit, braking=cascade)
