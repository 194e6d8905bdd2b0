"""The arm's goal topics: validates a user's goals, and reports whether they were reached."""

import math

import numpy as np
from geometry_msgs.msg import PointStamped

from ddpg_control.control.arm import ACHIEVED, DESIRED, GRIPPER, HOLD_PERIODS, PERIOD, TOLERANCE
from ddpg_control.errors import InputError
from ddpg_control.launcher import topics
from ddpg_control.launcher.settings import ArmSimSettings
from ddpg_control.loops.reach.goals import Workspace
from ddpg_control.ros.introspection import diagnose_publishers
from ddpg_control.ros.lockstep import TaskOptions
from ddpg_control.ros.messages import set_stamp
from ddpg_control.ros.node import OK, WARN, Node
from ddpg_control.sim.fetch_env import FetchEnv

FRAME = "world"


def _format_point(point: np.ndarray) -> str:
    return "({:.4g}, {:.4g}, {:.4g})".format(*point)


class GoalTopics:
    def __init__(self, node: Node[ArmSimSettings], env: FetchEnv) -> None:
        self._node, self._env, self._workspace = node, env, Workspace.from_env(env)
        self._is_scripted = False
        self._pending_goal: np.ndarray | None = None
        self._goal_age = math.inf
        """Periods since the user's last goal was applied."""
        self._point_publishers = [
            (node.create_publisher(PointStamped, topics.GRIPPER), GRIPPER),
            (node.create_publisher(PointStamped, topics.ARM_TARGET), DESIRED),
        ]
        node.subscribe(PointStamped, topics.GOAL, self._on_goal, wakeup=False)

    def begin_episode(self, start: TaskOptions) -> dict[str, np.ndarray]:
        """Set the episode's goal and return the observation.

        When following a user, the goal is the current position until the first one arrives.
        """
        self._is_scripted = not start.follows_user
        if self._is_scripted:
            self._pending_goal = None
        else:
            self._env.goal = self._env.get_observation()["achieved_goal"]
            topic = self._node.ros.resolve_topic_name(topics.GOAL)
            text = f"waiting for a PointStamped on {topic}: {self._workspace}"
            self._node.set_status(OK, text, "goal")
        if start.goal:
            self._env.goal = np.array(start.goal)
        return self._env.get_observation()

    def apply_pending_goal(self) -> bool:
        """Apply the pending goal, before each step. Returns whether the goal changed."""
        goal, self._pending_goal, self._goal_age = self._pending_goal, None, self._goal_age + 1
        if goal is None or np.array_equal(goal, self._env.goal):
            return False
        self._env.goal, self._goal_age = goal, 0
        self._node.set_status(OK, "", "goal")
        return True

    def publish(self, stamp: int, observation: np.ndarray) -> None:
        """Publish the gripper and goal positions at `stamp` (ns), and report a goal's result."""
        for publisher, columns in self._point_publishers:
            if publisher.get_subscription_count():
                message = PointStamped()
                set_stamp(message.header, stamp)
                message.header.frame_id = FRAME
                message.point.x, message.point.y, message.point.z = observation[columns].tolist()
                publisher.publish(message)
        if self._goal_age == HOLD_PERIODS:
            distance = math.dist(observation[ACHIEVED], observation[DESIRED])
            level, verdict = (OK, "reached") if distance < TOLERANCE else (WARN, "not reached")
            detail = f"{1000 * distance:.1f} mm away after {HOLD_PERIODS * PERIOD:g} s"
            goal = _format_point(self._env.goal)
            self._node.set_status(level, f"goal {goal} {verdict}: {detail}", "goal")

    def update_marker(self) -> None:
        """Move the model's red marker, which is visual only, to the goal."""
        model = self._env.model
        model.site("target0").pos = self._env.goal - model.body("floor0").pos

    def check_publishers(self) -> None:
        fault = diagnose_publishers(self._node.ros, topics.GOAL, PointStamped)
        self._node.set_status(WARN if fault else OK, fault, "wiring")

    def _on_goal(self, message: PointStamped) -> None:
        goal = np.array([message.point.x, message.point.y, message.point.z])
        try:
            if self._is_scripted:
                raise InputError("this run sets its own goals; launch control with scenario:=none")
            if (frame := message.header.frame_id).lstrip("/") not in ("", FRAME):
                raise InputError(f"its frame is {frame[:40]!r}; expected '{FRAME}'")
            self._workspace.check_point(goal)
        except InputError as error:
            self._node.set_status(WARN, f"goal {_format_point(goal)} refused: {error}", "refusal")
        else:
            self._pending_goal = goal
            self._node.set_status(OK, "", "refusal")
