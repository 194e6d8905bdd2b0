"""Draws follow.png, nav2.png and arm.png from simulated robots: python docs/images/draw.py"""

from pathlib import Path

import numpy as np
from ruamel.yaml import YAML

from ddpg_control.analysis import plots
from ddpg_control.analysis.servo.report import plot_errors
from ddpg_control.control.controller import Measurement
from ddpg_control.control.follow import VelocityFollower
from ddpg_control.control.robot import Robot
from ddpg_control.control.servo.excitation import create_excitation
from ddpg_control.control.servo.robot import ArmRobot
from ddpg_control.control.servo.trajectory import Trajectory
from ddpg_control.nav2.check import check_parameters
from ddpg_control.recordings.servo.log import ServoLog
from ddpg_control.sim.fitted_plant import FittedPlant
from ddpg_control.sim.plant import Condition
from ddpg_control.sim.servo.plant import MujocoArm
from ddpg_control.workflows.servo.analyze import analyze_arm

HERE = Path(__file__).parent
ROBOT = Robot.load(HERE.parents[1] / "sim_models" / "skid_steer.yaml")
PARAMS = HERE.parents[1] / "examples" / "nav2_params.yaml"
TIME = np.arange(0, 14, ROBOT.period)
BEFORE, AFTER = plots.COLOURS["pid"], plots.COLOURS["ddpg"]


def drive(command, speed):
    """Measured yaw rates and positions under `command(time, heading, rate, applied, y)`."""
    plant, applied, states = FittedPlant(ROBOT.model, ROBOT.period), 0.0, []
    reading = plant.reset(Condition(speed=speed), 0)
    for time in TIME:
        x, y, _ = plant.get_odometry()
        states.append((reading[1], x, y))
        applied = ROBOT.limit_command(command(time, *reading[:2], applied, y), applied)
        reading = plant.step(applied, speed)
    return np.transpose(states)


def follow(panel):
    follower = VelocityFollower(ROBOT)

    def asked(time, *_):
        return 0.5 * np.sin(time)  # As in examples/weave.py.

    def followed(time, heading, rate, applied, _):
        return follower.command(Measurement(0, rate, applied, asked(time), heading))

    panel.plot(TIME, asked(TIME), "--", color=plots.FOREGROUND, label="requested")
    panel.plot(TIME, drive(asked, 0.3)[0], color=BEFORE, label="sent straight to the base")
    panel.plot(TIME, drive(followed, 0.3)[0], color=AFTER, label="with follow")
    panel.set(title="Measured yaw rate (rad/s)", xlabel="seconds")


def pure_pursuit(panel, text, colour, name, offset=0.15):
    """Pure pursuit's law, joining a straight path from `offset` metres to one side."""
    values = YAML().load(text)["controller_server"]["ros__parameters"]["FollowPath"]
    speed, lookahead = values["desired_linear_vel"], values["lookahead_dist"]

    def steer(_time, heading, _rate, _applied, y):
        bearing = -np.arcsin(np.clip((y + offset) / lookahead, -1, 1))
        return 2 * speed * np.sin(bearing - heading) / lookahead

    _, x, y = drive(steer, speed)
    panel.plot(x, y + offset, color=colour, label=f"{name}: lookahead_dist {lookahead:.2g} m")


def nav2(panel):
    panel.axhline(0, linestyle="--", color=plots.FOREGROUND, label="the path")
    pure_pursuit(panel, PARAMS.read_text(), BEFORE, "original")
    pure_pursuit(panel, check_parameters(PARAMS, ROBOT).corrected_text, AFTER, "corrected")
    panel.set(title="Distance from the path (m)", xlabel="metres along the path")


@plots.apply_style
def save(draw):
    figure, (panel,) = plots.create_panels(1, height=3)
    draw(panel)
    panel.legend(loc="lower right", bbox_to_anchor=(1, 0.97), ncols=3, frameon=False)
    figure.savefig(HERE / f"{draw.__name__}.png", dpi=90)


@plots.apply_style
def save_arm_errors():
    """The plot of `analyze` for the example arm's first three joints."""
    plant = MujocoArm(robot := ArmRobot.load())
    time = np.arange(0, 60, robot.period)
    waypoints = create_excitation(robot, plant.home, np.full(6, 0.8), duration_s=60, seed=0)
    commands = Trajectory(waypoints).sample_positions(time)
    positions = np.array([plant.reset(commands[0]), *map(plant.step, commands[:-1])])
    arrays = time, commands, positions, commands
    log = ServoLog(robot.names, ("rad",) * 6, robot.period, *arrays, (slice(0, len(time)),), {}, [])
    analysis = analyze_arm(log, next_command="")
    plot_errors(analysis._replace(joints=analysis.joints[:3])).savefig(HERE / "arm.png", dpi=90)


if __name__ == "__main__":
    save_arm_errors()
    save(follow)
    save(nav2)
