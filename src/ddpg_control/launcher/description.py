"""The graph as a `launch` description, for the launch files."""

import sys
from functools import partial
from pathlib import Path

from launch.action import Action
from launch.actions import (
    DeclareLaunchArgument,
    OpaqueFunction,
    RegisterEventHandler,
    Shutdown,
    TimerAction,
)
from launch.event_handlers import OnProcessStart
from launch.events.process import ProcessExited
from launch.launch_context import LaunchContext
from launch.launch_description import LaunchDescription
from launch.logging import get_logger
from launch_ros.actions import Node

from ddpg_control.errors import RunError
from ddpg_control.launcher import parent_monitor
from ddpg_control.launcher.arguments import ARGUMENTS, Arguments
from ddpg_control.launcher.graph import NodeSpec
from ddpg_control.launcher.session import Session


def build_description(kind: str) -> LaunchDescription:
    """Build the description of the "train" or "control" launch, as `kind` selects."""
    declarations = [
        DeclareLaunchArgument(name, default_value=default, description=description)
        for name, default, description in ARGUMENTS[kind].list_declarations()
    ]
    return LaunchDescription([*declarations, OpaqueFunction(function=_create_nodes, args=[kind])])


def _create_nodes(context: LaunchContext, kind: str) -> list[Node]:
    names = [name for name, _, _ in ARGUMENTS[kind].list_declarations()]
    if _is_top_level(context):  # `launch` itself ignores an unknown argument.
        cli_names = (pair.partition(":=")[0] for pair in context.argv)
        names += [name for name in cli_names if not name.startswith("launch-prefix")]
    values = {name: context.launch_configurations.get(name, "") for name in names}
    if parent := context.launch_configurations.get("ros_namespace", "").rstrip("/"):
        values["namespace"] = _resolve_namespace(parent, ARGUMENTS[kind].parse_text(values))
    supervisor = _Supervisor(Session(kind, values, get_logger("ddpg_control").info))
    return [supervisor.create_node(spec) for spec in supervisor.session.specs]


def _resolve_namespace(parent: str, arguments: Arguments) -> str:
    """The run's namespace inside a `PushRosNamespace`. An absolute one is kept, as in ROS.

    A simulation uses the child namespace `sim`, so that it cannot command the real robot.
    """
    namespace = arguments.namespace or ""
    # An included file inherits its parent's `namespace`, which is usually what was pushed.
    if not namespace or parent.endswith("/" + namespace.strip("/")):
        return f"{parent}/sim" if arguments.sim else parent
    return namespace if namespace.startswith("/") else f"{parent}/{namespace}"


def _is_top_level(context: LaunchContext) -> bool:
    """False if another launch file, with its own arguments, included this one."""
    file = context.get_locals_as_dict().get("current_launch_file_path")
    argv = sys.argv[1:]
    return file is not None and (
        ("ddpg_control" in argv and Path(file).name in argv)
        or Path(file).resolve() in (Path(arg).resolve() for arg in argv if ":=" not in arg)
    )


class _Supervisor:
    def __init__(self, session: Session) -> None:
        self.session = session
        self._running_count = 0

    def create_node(self, spec: NodeSpec, restarted: bool = False) -> Node:
        executable, *arguments = self.session.build_command(spec)
        self._running_count += 1
        return Node(
            executable=executable,
            arguments=arguments,
            exec_name=spec.name,
            name=spec.name,
            namespace=spec.namespace,
            ros_arguments=self.session.build_ros_arguments(spec),
            env=self.session.build_environment(restarted),
            output="both",
            on_exit=partial(self._on_exit, spec),
        )

    def _on_exit(
        self, spec: NodeSpec, event: ProcessExited, context: LaunchContext
    ) -> list[Action]:
        session = self.session
        self._running_count -= 1
        was_stopping = session.is_stopping = session.is_stopping or context.is_shutdown
        if session.handle_exit(spec, event.returncode):
            node = self.create_node(spec, restarted=True)
            parent_monitor.set_signals_blocked(True)
            on_start_handler = OnProcessStart(
                target_action=node, on_start=lambda *_: parent_monitor.set_signals_blocked(False)
            )
            return [RegisterEventHandler(on_start_handler), node]
        if session.is_stopping and not was_stopping:
            return [Shutdown(reason=f"{spec.name} has ended")]
        if self._running_count:
            return []
        session.close()
        # Only an exception makes `launch` exit with a status other than 0.
        failure_timer = TimerAction(
            period=0.0, actions=[OpaqueFunction(function=_raise_failure)], cancel_on_shutdown=False
        )
        return [failure_timer] if session.exit_status else []


def _raise_failure(_: LaunchContext) -> None:
    raise RunError("the run failed; the reason is above")
