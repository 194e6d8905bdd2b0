"""A joint's MJCF is simulated with its passive joints, tendons and equalities."""

import math
from itertools import combinations

import mujoco
import numpy as np
import pytest

from ddpg_control.cli.common import load_and_describe_robot
from ddpg_control.control.robot_file import load_robot
from ddpg_control.errors import InputError
from ddpg_control.loops.catalogue import find_loop
from ddpg_control.sim.joint.mechanism import load_mechanism
from ddpg_control.sim.plant import Condition

MOTOR = '<actuator><motor joint="motor"/>{}</actuator>'
SINGLE_MOTOR = MOTOR.format("")
LINK = '<geom type="capsule" fromto="0 0 0 0 0 -.5" size=".01" mass="1"/>'
HUB = """<body><joint name="motor" axis="{axis}" range="-1.7 1.7" armature=".05" damping=".2"/>
  <geom size=".03" mass=".2"/><body>{joint}{link}</body></body>"""
PASSIVE_JOINTS = {
    "rigid": "",
    "flex": '<joint name="flex" axis="0 1 0" stiffness="60" damping=".05"/>',
    "backlash": '<joint name="flex" axis="0 1 0" range="-.02 .02" solreflimit=".004 1"/>',
}


def write_robot(directory, bodies, sections=SINGLE_MOTOR, command="effort"):
    (directory / "model.xml").write_text(
        '<mujoco><compiler angle="radian"/><option timestep=".001" integrator="implicitfast"/>'
        f"<worldbody>{bodies}</worldbody>{sections}</mujoco>"
    )
    (directory / "robot.yaml").write_text(
        f"joint: {{name: motor, command: {command}, max_command: 9, max_velocity: 10,"
        " range: [-1.2, 1.2]}\nmjcf: {file: model.xml, joint: motor}"
    )
    return directory / "robot.yaml"


def load_loop(*arguments, **keywords):
    return find_loop(robot=load_robot(write_robot(*arguments, **keywords)))


def format_arm(kind):
    return HUB.format(axis="0 1 0", joint=PASSIVE_JOINTS[kind], link=LINK)


def test_trajectories_equal_those_of_the_unmodified_model(tmp_path):
    commands, trajectories = np.repeat([3.0, -2.0, 1.0], 15), []
    for kind in PASSIVE_JOINTS:
        plant = load_loop(tmp_path, format_arm(kind)).plant
        plant.reset(Condition(), 0)
        actual = [plant.step(command).true_position for command in commands]
        model = mujoco.MjModel.from_xml_path(str(tmp_path / "model.xml"))
        data, expected = mujoco.MjData(model), []
        for command in commands:
            mujoco.mj_step(model, data, 10)
            data.ctrl = command
            expected.append(data.qpos[0])
        assert actual == pytest.approx(expected, abs=1e-6)
        trajectories.append(np.array(actual))
    assert all(np.abs(a - b).max() > 0.005 for a, b in combinations(trajectories, 2))


@pytest.mark.parametrize("kind", ["flex", "backlash"])
def test_passive_joints_start_in_equilibrium(tmp_path, kind):
    rigid = load_loop(tmp_path, format_arm("rigid")).setup.model
    loop = load_loop(tmp_path, format_arm(kind))
    assert loop.setup.model == pytest.approx(rigid, rel=0.04, abs=1e-3)
    loop.plant.reset(Condition(start=1.0), 0)
    deflection = loop.plant.data.qpos[1]
    torque = rigid.gravity * math.sin(1.0 + deflection)
    assert deflection == pytest.approx(-torque / 60 if kind == "flex" else -0.02, abs=1e-3)
    assert max(abs(loop.plant.step(torque).true_position - 1) for _ in range(30)) < 2e-3


def test_velocity_servo_tracks_its_command_and_excites_the_spring(tmp_path):
    plant = load_loop(tmp_path, format_arm("flex"), command="velocity").plant
    plant.reset(Condition(), 0)
    samples = [(plant.step(2.0).true_velocity, plant.data.qpos[1]) for _ in range(30)]
    velocities, deflections = np.transpose(samples)
    assert velocities[15:] == pytest.approx(2.0, rel=0.002)
    assert deflections.min() < -0.03


CHAIN = f"""<body>{{base}}<geom size=".1"/>
  <body><joint name="shoulder" axis="0 1 0"/>{LINK}
  <body pos="0 0 -.5"><joint name="motor" axis="0 1 0"/>{LINK}
  <body pos="0 0 -.5"><joint name="spring" axis="0 1 0" stiffness="20"/>{LINK}
  <body pos="0 0 -.5"><joint name="wrist" axis="0 1 0"/>{LINK}</body></body></body></body></body>"""
FREE_BASE = '<freejoint name="root"/>'
PLANAR_BASE = (
    '<joint name="x" type="slide" axis="1 0 0"/><joint name="z" type="slide" axis="0 0 1"/>'
)
SHOULDER_MOTOR = MOTOR.format('<position joint="shoulder"/>')
WRIST_TENDON = '<tendon><fixed name="t"><joint joint="wrist" coef="1"/></fixed></tendon>'


@pytest.mark.parametrize(
    ("base", "sections", "passive", "held"),
    [
        (FREE_BASE, SHOULDER_MOTOR, "spring, wrist", "root, shoulder"),
        (PLANAR_BASE, SHOULDER_MOTOR, "spring, wrist", "x, z, shoulder"),
        ("", WRIST_TENDON + MOTOR.format('<motor tendon="t"/>'), "shoulder, spring", "wrist"),
        (FREE_BASE, "", "spring", "root, shoulder, wrist"),
    ],
)
def test_output_names_passive_and_held_joints(tmp_path, capsys, base, sections, passive, held):
    robot = load_and_describe_robot(write_robot(tmp_path, CHAIN.format(base=base), sections))
    expected = f"which move: {passive}. Held in the reference pose: {held}."
    assert expected in capsys.readouterr().err
    plant = find_loop(robot=robot).plant
    for _ in range(50):
        plant.step(5.0)
    assert abs(plant.data.joint("spring").qpos[0]) > 1e-3
    for joint_id in load_mechanism(robot.mjcf, "rad").held_ids:
        assert abs(plant.data.joint(joint_id).qpos[0]) < 1e-6


ROTORS = """<body><joint name="motor" armature=".1"/><geom size=".001" mass=".001"/></body>
  <body pos="1 0 0"><joint name="rotor" armature=".01" damping=".1"/><geom size=".001" mass=".001"/>
  </body>"""


def test_geared_joint_adds_its_reflected_inertia_and_damping(tmp_path):
    gear = '<equality><joint joint1="rotor" joint2="motor" polycoef="0 3"/></equality>'
    loop = load_loop(tmp_path, ROTORS, gear + MOTOR.format('<motor joint="rotor"/>'))
    assert loop.setup.model[:2] == pytest.approx((0.1 + 9 * 0.01, 9 * 0.1))
    loop.plant.reset(Condition(start=0.5), 0)
    assert loop.plant.data.qpos == pytest.approx([0.5, 1.5], abs=1e-3)


def test_parallelogram_linkage_starts_assembled(tmp_path):
    bodies = f"""<body><joint name="motor" axis="0 1 0"/>{LINK}
      <body name="coupler" pos="0 0 -.5"><joint axis="0 1 0"/><geom pos=".15 0 0" size=".02"
      mass="2"/></body></body><body name="rocker" pos=".3 0 0"><joint axis="0 1 0"/>{LINK}</body>"""
    connect = '<equality><connect body1="coupler" body2="rocker" anchor=".3 0 0"/></equality>'
    loop = load_loop(tmp_path, bodies, connect)
    assert loop.setup.model.gravity == pytest.approx(9.81 * (2 * 0.25 + 2 * 0.5), rel=0.01)
    loop.plant.reset(Condition(start=1.0), 0)
    assert loop.plant.data.qpos == pytest.approx([1, -1, 1], abs=0.01)


def test_joint_fixed_by_an_equality_is_refused(tmp_path):
    with pytest.raises(InputError, match="'motor' cannot move"):
        load_loop(tmp_path, ROTORS, '<equality><joint joint1="motor"/></equality>')


def test_weld_to_a_mocap_body_is_removed(tmp_path):
    bodies = '<body name="target" mocap="true"/>' + ROTORS.replace("<body>", '<body name="arm">')
    loop = load_loop(tmp_path, bodies, '<equality><weld body1="target" body2="arm"/></equality>')
    assert [loop.plant.step(1.0) for _ in range(21)][-1].true_velocity == pytest.approx(2, rel=0.01)
