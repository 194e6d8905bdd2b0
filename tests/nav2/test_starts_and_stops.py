"""A corrected file can start a turn, and stops no later than the original."""

import json

from hypothesis import example, given, settings
from hypothesis import strategies as st

from ddpg_control.control.robot import Robot, TurningModel
from tests.nav2.helpers import run_check
from tests.nav2.pipeline import Pipeline

LIMITED_GENERATOR = "dwb_plugins::LimitedAccelGenerator"
MPPI = "nav2_mppi_controller::MPPIController"


def generate_numbers(low, high):
    """Multiples of 0.01, as people write them."""
    return st.integers(round(100 * low), round(100 * high)).map(lambda count: count / 100)


def generate_axes(forward, yaw, sign=1):
    return st.tuples(forward, yaw).map(lambda pair: [sign * pair[0], 0.0, sign * pair[1]])


def generate_plugins(name, **optional):
    return st.fixed_dictionaries({"plugin": st.just(name)}, optional=optional)


RATES, ACCELERATIONS = generate_numbers(0.05, 3), generate_numbers(0.2, 6) | st.just(30.0)
ROTATION = {"rotate_to_heading_angular_vel": RATES, "max_angular_accel": ACCELERATIONS}
MODELS = st.builds(
    TurningModel,
    gain=generate_numbers(0.3, 1.4),
    lag_s=generate_numbers(0, 0.8),
    delay_s=generate_numbers(0, 0.3),
    rate_limit=st.none() | generate_numbers(0.6, 3),
    accel_limit=st.none() | generate_numbers(0.3, 6),
    dead_band=generate_numbers(0, 0.35),
)
PLUGINS = st.one_of(
    generate_plugins(
        "dwb_core::DWBLocalPlanner",
        trajectory_generator_name=st.just(LIMITED_GENERATOR),
        max_vel_theta=RATES,
        acc_lim_theta=ACCELERATIONS,
        decel_lim_theta=ACCELERATIONS.map(lambda value: -value),
        min_speed_theta=generate_numbers(0, 0.5),
    ),
    generate_plugins(MPPI, wz_max=RATES, az_max=ACCELERATIONS, open_loop=st.booleans()),
    generate_plugins("pursuit::RegulatedPurePursuitController", **ROTATION),
    generate_plugins("shim::RotationShimController", closed_loop=st.booleans(), **ROTATION),
)
SERVERS = st.fixed_dictionaries(
    {"FollowPath": PLUGINS, "controller_frequency": st.sampled_from([10.0, 20.0, 50.0])},
    optional={"min_theta_velocity_threshold": generate_numbers(0, 0.2)},
)
SMOOTHERS = st.fixed_dictionaries(
    {"scale_velocities": st.booleans(), "feedback": st.sampled_from(["OPEN_LOOP", "CLOSED_LOOP"])},
    optional={
        "smoothing_frequency": st.sampled_from([10.0, 50.0]),
        "max_velocity": generate_axes(st.just(0.5), RATES),
        "min_velocity": generate_axes(st.just(0.5), RATES, sign=-1),
        "max_accel": generate_axes(ACCELERATIONS, ACCELERATIONS),
        "max_decel": generate_axes(ACCELERATIONS, ACCELERATIONS, sign=-1),
        "deadband_velocity": generate_axes(st.just(0.0), generate_numbers(0, 0.4)),
    },
)
DRIVES = st.fixed_dictionaries(
    {"left_wheel_names": st.just(["left"])}, optional={"angular.z.max_acceleration": ACCELERATIONS}
)
DEAD_BAND_MODEL = TurningModel(gain=1, lag_s=0.1, delay_s=0.05, accel_limit=1.0, dead_band=0.15)
LIMITED_DWB = {
    "trajectory_generator_name": LIMITED_GENERATOR,
    "max_vel_theta": 1.0,
    "acc_lim_theta": 3.2,
    "decel_lim_theta": -3.2,
}
SLOW_MODEL = TurningModel(gain=1, lag_s=0.1, delay_s=0.05, accel_limit=0.5)


@given(
    model=MODELS,
    server=SERVERS,
    smoother=SMOOTHERS,
    drive=DRIVES,
    distro=st.sampled_from(["jazzy", "lyrical"]),
    stop_fraction=generate_numbers(0.1, 1),
)
@example(
    model=DEAD_BAND_MODEL,
    server={"FollowPath": {"az_max": 3.5}},
    smoother={},
    drive={},
    distro="lyrical",
    stop_fraction=1.0,
)
@example(
    model=DEAD_BAND_MODEL,
    server={"FollowPath": {"plugin": MPPI}},
    smoother={},
    drive={},
    distro="jazzy",
    stop_fraction=1.0,
)
@example(
    model=DEAD_BAND_MODEL,
    server={"FollowPath": LIMITED_DWB},
    smoother={},
    drive={},
    distro="jazzy",
    stop_fraction=1.0,
)
@example(
    model=SLOW_MODEL,
    server={"FollowPath": {}},
    smoother={"scale_velocities": True},
    drive={},
    distro="lyrical",
    stop_fraction=0.5,
)
@settings(max_examples=25)
def test_a_corrected_file_starts_turns_and_stops_no_later(
    model, server, smoother, drive, distro, stop_fraction
):
    nodes = {"controller_server": server, "velocity_smoother": smoother, "base": drive}
    text = json.dumps({name: {"ros__parameters": values} for name, values in nodes.items()})
    robot = Robot(max_yaw_rate=3, max_yaw_accel=5, model=model)
    corrected = run_check(text, robot, distro).corrected_text

    before, after = Pipeline(text, model, distro), Pipeline(corrected, model, distro)
    for direction in 1, -1:
        assert direction * after.simulate((0.0, 0.0), direction * 9.0).yaw_rate > 0.01
        command = direction * stop_fraction * min(before.max_command, after.max_command)
        for bypass in False, True:
            old, new = (each.simulate((0.5, command), 0.0, bypass) for each in (before, after))
            assert abs(new.angle) <= abs(old.angle) + 1e-6
            assert new.distance <= old.distance + 1e-6
    # Braking into a rotation in place, as pure pursuit does.
    old, new = (each.simulate((0.5, 0.0), command, True) for each in (before, after))
    assert new.distance <= old.distance + 1e-6
