"""Seeded random vehicles in MuJoCo whose turning the product's turning model does not describe.

Their geoms are spheres and their timesteps long, so that a PID can be tuned on them directly.
"""

import math
from collections.abc import Callable
from pathlib import Path

import numpy as np

from ddpg_control.control.robot import Robot
from ddpg_control.files import write_yaml

type Sampler = Callable[[float, float], float]
"""Returns a log-uniform value between its arguments."""
type Vehicle = tuple[str, dict[str, object], dict[str, object]]
"""The MJCF's text, the robot file's limits, and the keys of its `mjcf` section."""

GRAVITY = 9.81
GROUND_SCENE = """<mujoco><compiler angle="radian"/>
<option timestep="0.01" integrator="implicitfast" cone="elliptic"/>
<default><geom conaffinity="0"/></default>
<worldbody><geom type="plane" size="0 0 1" conaffinity="1"/>
<body pos="0 0 {height}"><freejoint/>{body}</body></worldbody>{rest}</mujoco>
"""


def _sample_caster_robot(sample: Sampler) -> Vehicle:
    """A differential drive with soft speed servos, dry friction and a stiff swivel caster."""
    mass, radius, half_track = sample(6, 25), sample(0.06, 0.1), sample(0.14, 0.22)
    length, trail, caster_share = sample(0.22, 0.35), sample(0.025, 0.05), sample(0.25, 0.4)
    traction_torque = mass * GRAVITY * (1 - caster_share) / 2 * radius
    max_torque = traction_torque * sample(0.5, 0.8)
    swivel_friction = mass * GRAVITY * caster_share * trail * sample(0.1, 0.3)
    wheel = f'axis="0 1 0" armature=".01" frictionloss="{max_torque * sample(0.02, 0.07)}"'
    body = f"""
<geom type="box" size="{0.7 * length} {0.7 * half_track} .02" mass="{mass}" contype="0"
  pos="{-caster_share * length} 0 .02"/>
<body pos="0 {half_track} 0"><joint name="left" {wheel}/><geom size="{radius}" mass=".4"/></body>
<body pos="0 {-half_track} 0"><joint name="right" {wheel}/><geom size="{radius}" mass=".4"/></body>
<body pos="{-length} 0 {0.03 - radius}">
  <joint axis="0 0 1" frictionloss="{swivel_friction}" damping=".02" armature=".002"/>
  <geom size=".005" mass=".05" contype="0"/>
  <body pos="{-trail} 0 0"><joint axis="0 1 0" frictionloss=".01" armature=".0002"/>
    <geom size=".03" mass=".1"/></body>
</body>"""
    servo = f'kv="{max_torque * sample(0.3, 0.9)}" forcerange="{-max_torque} {max_torque}"'
    actuators = "".join(f'<velocity joint="{side}" {servo}/>' for side in ("left", "right"))
    return (
        GROUND_SCENE.format(height=radius, body=body, rest=f"<actuator>{actuators}</actuator>"),
        {"max_yaw_rate": sample(1.5, 2.5), "max_yaw_accel": sample(3, 6)},
        {"left_wheel": "left", "right_wheel": "right"},
    )


def _sample_boat(sample: Sampler) -> Vehicle:
    """A planar hull with quadratic drag, and two lagging thrusters that are weaker in reverse.

    The commands are mapped linearly, so that full command asks for more than reverse thrust gives.
    """
    half_length, max_rate = sample(0.45, 0.8), sample(0.7, 1.3)
    half_beam, mass = half_length * sample(0.4, 0.55), 70 * half_length**2 * sample(0.7, 1.3)
    half_draft, arm = sample(0.03, 0.06), 0.8 * half_beam
    inertia = mass * (half_length**2 + half_beam**2) / 3
    damping = inertia * sample(0.05, 0.25)
    quadratic_drag = 1000 * half_draft * (half_length**4 + half_beam**4) / 4
    thrust = (quadratic_drag * max_rate + damping) * max_rate / (2 * arm) * sample(1.0, 1.4)
    motor = f'dyntype="filter" dynprm="{sample(0.08, 0.3)}" gear="1 0 0 0 0 0"'
    motor += f' ctrlrange="{-thrust * sample(0.5, 0.8)} {1.2 * thrust}"'
    text = f"""<mujoco>
<option timestep="0.025" gravity="0 0 0" density="1000" integrator="implicitfast"/>
<worldbody><body>
  <joint type="slide" axis="1 0 0"/><joint type="slide" axis="0 1 0"/>
  <joint axis="0 0 1" damping="{damping}"/>
  <geom type="box" size="{half_length} {half_beam} {half_draft}" mass="{mass}"/>
  <site name="left" pos="{-0.8 * half_length} {arm} 0"/>
  <site name="right" pos="{-0.8 * half_length} {-arm} 0"/>
</body></worldbody>
<actuator><general site="left" {motor}/><general site="right" {motor}/></actuator></mujoco>
"""
    gain, speed_gain = thrust / max_rate, 0.3 * thrust
    actuators = [
        {"name": "left", "yaw_rate": -gain, "speed": speed_gain},
        {"name": "right", "yaw_rate": gain * sample(0.85, 1.15), "speed": speed_gain},
    ]
    limits = {"max_yaw_rate": max_rate, "max_yaw_accel": max_rate * sample(2, 5)}
    return text, limits, {"actuators": actuators}


def _sample_steered_car(sample: Sampler) -> Vehicle:
    """A tricycle under way. Its steering has a torque limit, friction and end stops."""
    wheelbase, mass, speed = sample(0.25, 0.5), sample(2.5, 8), sample(0.6, 1.2)
    max_angle, max_steering_rate = sample(0.35, 0.55), sample(1.0, 3.0)
    half_track, radius, max_torque = 0.35 * wheelbase, 0.05, 1.0
    wheel, tyre = 'axis="0 1 0" armature=".002"', f'<geom size="{radius}" mass=".1"/>'
    body = f"""
<geom type="box" size="{wheelbase / 2} {half_track / 2} .02" mass="{mass}" contype="0"
  pos="{0.4 * wheelbase} 0 0"/>
<body pos="0 {half_track} 0"><joint name="left" {wheel}/>{tyre}</body>
<body pos="0 {-half_track} 0"><joint name="right" {wheel}/>{tyre}</body>
<body pos="{wheelbase} 0 0">
  <joint name="steering" axis="0 0 1" armature=".01" damping="{max_torque / max_steering_rate}"
    frictionloss="{max_torque * sample(0.02, 0.08)}" range="{-max_angle} {max_angle}"/>
  <joint {wheel}/>{tyre}
</body>"""
    rest = f"""
<tendon><fixed name="axle"><joint joint="left" coef=".5"/><joint joint="right" coef=".5"/></fixed>
</tendon><actuator><velocity tendon="axle" kv=".3"/>
<position joint="steering" kp="{sample(4, 12)}" forcerange="{-max_torque} {max_torque}"/>
</actuator>"""
    actuators = [
        {"name": "axle", "speed": 1 / radius},
        {"name": "steering", "wheelbase": wheelbase * sample(0.85, 1.15)},
    ]
    max_rate = speed * math.tan(max_angle) / wheelbase * sample(0.9, 1.1)
    limits = {"max_yaw_rate": max_rate, "max_yaw_accel": max_rate * sample(4, 10)}
    return (
        GROUND_SCENE.format(height=radius, body=body, rest=rest),
        limits | {"max_speed": speed, "cruise_speed": speed},
        {"actuators": actuators},
    )


VEHICLE_SAMPLERS = {
    "casters": _sample_caster_robot,
    "thrusters": _sample_boat,
    "steering": _sample_steered_car,
}


def draw_vehicle(family: str, seed: int, directory: Path) -> Robot:
    """Write `true.xml` and `true.yaml` to `directory` for a key of `VEHICLE_SAMPLERS`; load it."""
    rng = np.random.default_rng([seed, 23])

    def sample(low: float, high: float) -> float:
        return float(f"{math.exp(rng.uniform(math.log(low), math.log(high))):.3g}")

    text, limits, drive = VEHICLE_SAMPLERS[family](sample)
    limits = {name: round(value, 3) for name, value in limits.items()}
    (directory / "true.xml").write_text(text)
    values = {"name": family, **limits, "mjcf": {"file": "true.xml", **drive}}
    write_yaml(directory / "true.yaml", values)
    return Robot.load(directory / "true.yaml")
