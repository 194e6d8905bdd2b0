"""Selects the ROS classes of a loop, so that the same nodes serve every loop."""

from dataclasses import dataclass
from typing import Any

from ddpg_control.control.robot_file import AnyRobot
from ddpg_control.loops.catalogue import SERVO_TASK
from ddpg_control.loops.heading.loop import HeadingLoop
from ddpg_control.loops.joint.loop import JointLoop
from ddpg_control.loops.loop import Loop
from ddpg_control.ros.bridge.link import BridgeLink
from ddpg_control.ros.bridge.scenario import BridgeScenario
from ddpg_control.ros.guarded.link import GuardedLink
from ddpg_control.ros.heading.scenario import HeadingScenario
from ddpg_control.ros.heading.sink import TwistFailsafe, TwistSink
from ddpg_control.ros.joint.scenario import JointScenario
from ddpg_control.ros.joint.sink import ArrayFailsafe, ArraySink
from ddpg_control.ros.servo.sink import ServoFailsafe, ServoSink


@dataclass(frozen=True)
class Adapter:
    """The classes that implement one loop's ROS messages."""

    link: type[GuardedLink | BridgeLink]
    """Runs a controller on the measurements."""
    scenario: Any
    """Publishes the setpoints of a scenario. The bridge's has no `run_excitation`."""


@dataclass(frozen=True)
class HardwareAdapter:
    """The classes through which the guard and the watchdog command one kind of robot."""

    sink: type[TwistSink | ArraySink | ServoSink]
    failsafe: type[TwistFailsafe | ArrayFailsafe | ServoFailsafe]


GUARDED_ADAPTERS = {
    HeadingLoop.name: Adapter(GuardedLink, HeadingScenario),
    JointLoop.name: Adapter(GuardedLink, JointScenario),
}
HARDWARE_ADAPTERS = {
    HeadingLoop.name: HardwareAdapter(TwistSink, TwistFailsafe),
    JointLoop.name: HardwareAdapter(ArraySink, ArrayFailsafe),
    SERVO_TASK: HardwareAdapter(ServoSink, ServoFailsafe),
}


def get_hardware_adapter(robot: AnyRobot) -> HardwareAdapter:
    return HARDWARE_ADAPTERS[robot.task]


def get_adapter(loop: Loop) -> Adapter:
    return GUARDED_ADAPTERS.get(loop.name) or Adapter(BridgeLink, BridgeScenario)


def import_collector(loop: Loop) -> Any:
    """The loop's `TopicCollector` class. It needs Gymnasium, which a robot may not have."""
    from ddpg_control.ros.bridge.collector import BridgeCollector
    from ddpg_control.ros.heading.collector import HeadingCollector
    from ddpg_control.ros.joint.collector import JointCollector

    guarded = {HeadingLoop.name: HeadingCollector, JointLoop.name: JointCollector}
    return guarded.get(loop.name, BridgeCollector)
