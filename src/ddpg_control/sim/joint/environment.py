"""The closed loop of a simulated joint."""

from ddpg_control.control.joint.envelope import create_joint_feedback
from ddpg_control.control.joint.setup import JointSetup
from ddpg_control.models.model import UNLIMITED
from ddpg_control.sim.axis_environment import AxisEnvironment
from ddpg_control.sim.joint.plant import compute_start_state
from ddpg_control.sim.plant import Plant, Trial


def adapt_to_step_test(setup: JointSetup) -> JointSetup:
    """A velocity is held for longer than any range would allow, so its test has no range."""
    if not setup.controls_velocity:
        return setup
    return setup._replace(min_position=-UNLIMITED, max_position=UNLIMITED)


def create_joint_environment(plant: Plant, setup: JointSetup, trial: Trial) -> AxisEnvironment:
    """Reset `plant`, which starts under the command that holds its load."""
    feedback = create_joint_feedback(adapt_to_step_test(setup))
    return AxisEnvironment(
        plant, feedback, trial, compute_start_state(setup, trial.condition).command
    )
