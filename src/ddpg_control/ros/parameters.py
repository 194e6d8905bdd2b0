"""Declares a node's ROS parameters from its settings, and validates every change."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from rcl_interfaces.msg import ParameterDescriptor, SetParametersResult
from rclpy.node import Node
from rclpy.parameter import Parameter

from ddpg_control.control.robot_file import load_robot
from ddpg_control.errors import InputError
from ddpg_control.launcher.settings import SETTINGS, resolve_settings
from ddpg_control.loops.catalogue import load_default_robot
from ddpg_control.ros.executor import get_parameter_overrides
from ddpg_control.ros_params import RCLPY_OWN
from ddpg_control.schema import Schema, flatten_keys, merge_nested

type NameFilter = Callable[[str], bool]


class Parameters:
    def __init__(
        self, node: Node, name: str, is_dynamic: NameFilter, on_change: Callable[[Any], None]
    ) -> None:
        overrides = {
            key: value
            for key, value in get_parameter_overrides(node).items()
            if not key.startswith(RCLPY_OWN) and value != ""
        }
        robot_file = overrides.get("robot")
        task = overrides.get("task", SETTINGS[name].model_fields["task"].default)
        self.robot = load_robot(Path(str(robot_file))) if robot_file else load_default_robot(task)
        self.settings = resolve_settings(name, overrides, self.robot, name)
        self._name, self._on_change = name, on_change
        declarations: list[Any] = [
            (key, value if value or value == 0 else "", self._create_descriptor(key, is_dynamic))
            for key, value in self._get_values().items()
            if not node.has_parameter(key)
        ]
        node.declare_parameters("", declarations, ignore_override=True)
        node.add_on_set_parameters_callback(self._on_set_parameters)

    def _get_values(self) -> dict[str, Any]:
        return flatten_keys(self.settings.model_dump(mode="json"))

    def _create_descriptor(self, key: str, is_dynamic: NameFilter) -> ParameterDescriptor:
        *groups, field_name = key.split(".")
        owner: Schema = self.settings
        for group in groups:
            owner = getattr(owner, group)
        return ParameterDescriptor(
            description=type(owner).model_fields[field_name].description or "",
            read_only=not is_dynamic(key.partition(".")[0]),
            dynamic_typing=True,  # So that 2 and 1e-3 are accepted as a double.
        )

    def _on_set_parameters(self, parameters: list[Parameter]) -> SetParametersResult:
        values = self._get_values()
        changed = {param.name: param.value for param in parameters if param.name in values}
        if not changed:  # The node declares a parameter that is not one of its settings.
            return SetParametersResult(successful=True)
        values |= changed
        try:
            settings = type(self.settings).parse(merge_nested({}, values), self._name)
            self._on_change(settings)
        except InputError as error:
            return SetParametersResult(successful=False, reason=str(error))
        self.settings = settings
        return SetParametersResult(successful=True)
