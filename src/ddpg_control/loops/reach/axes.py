"""The axes and tolerances of the arm's displacement towards a goal."""

from ddpg_control.control.arm import TOLERANCE
from ddpg_control.control.axis import Axis
from ddpg_control.control.tolerances import Tolerances

GRIPPER_AXIS = Axis(
    name="gripper travel",
    unit="mm",
    symbol=" mm",
    scale=1000.0,
    command_unit="m/s",
    tolerances=Tolerances(band=0.01, steady_error=0.005, jitter=0.02),
    resolution=0.01,
)
OBJECT_AXIS = GRIPPER_AXIS._replace(
    name="object travel",
    tolerances=Tolerances(band=TOLERANCE, steady_error=TOLERANCE, jitter=0.02),
    resolution=TOLERANCE,
)
