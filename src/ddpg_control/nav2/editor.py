"""Reads and corrects the parameters of one node, and records each change and note."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Self, TypeGuard, cast

from ddpg_control.errors import InputError
from ddpg_control.nav2.base_limits import BaseLimits, Bound
from ddpg_control.nav2.document import DOUBLE_PATTERN, ParameterValue, ValueNode, format_value
from ddpg_control.nav2.sections import NodeParameters

type NumericValue = float | list[float]
"""A number, or a list with one number for each axis, of which the last is the yaw."""


class Distro(IntEnum):
    """The ROS 2 distributions whose parameters differ, oldest first."""

    HUMBLE = 0
    JAZZY = 1
    KILTED = 2
    LYRICAL = 3


@dataclass
class Change:
    """One corrected parameter. The field names are the keys of `nav2 --json`.

    Attributes:
        parameter: The node's name, a dot, and the parameter's dotted name.
        old: The file's value, or else upstream's default. None means no limit.
        new: The corrected value.
        reason: One or more sentences.
        line: Its line number in the original file. None if the parameter was added.
    """

    parameter: str
    old: ParameterValue
    new: ParameterValue
    reason: str
    line: int | None


@dataclass
class Findings:
    """The changes to one file, and notes on what could not be corrected or checked."""

    changes: dict[ValueNode, Change] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def add_note(self, text: str) -> None:
        """Append `text`, unless it is a duplicate."""
        if text not in self.notes:
            self.notes.append(text)


@dataclass(frozen=True)
class ParameterEditor:
    """An immutable view of one node's parameters, through which the rules edit the file.

    In every method, `name` is relative to `prefix`, and `default` is upstream's default.

    Attributes:
        node: The parameters.
        base: The limits of the base that the node commands.
        distro: The distribution whose defaults apply.
        findings: Receives the changes and notes.
        prefix: The current group with its trailing dot, such as `FollowPath.`.
        adds_missing: Whether a missing parameter is added if its default needs correcting.
    """

    node: NodeParameters
    base: BaseLimits
    distro: Distro
    findings: Findings
    prefix: str = ""
    adds_missing: bool = True

    def select_group(self, group: str) -> Self:
        """The editor of the parameters under `group`."""
        return replace(self, prefix=f"{self.prefix}{group}.")

    def select_root(self) -> Self:
        """The editor of the node's top-level parameters."""
        return replace(self, prefix="")

    def add_missing_if(self, condition: bool) -> Self:
        """An editor that changes only the parameters in the file, unless `condition` is true."""
        return replace(self, adds_missing=self.adds_missing and condition)

    def add_missing_since(self, distro: Distro) -> Self:
        """An editor for parameters that `distro` introduced."""
        return self.add_missing_if(self.distro >= distro)

    def get_full_name(self, name: str) -> str:
        """`name` with the node's name and the prefix. An empty `name` gives the group's."""
        return f"{self.node.name}.{self.prefix}{name}".rstrip(".")

    def add_note(self, name: str, predicate: str) -> None:
        """Add a note that consists of the parameter's full name and `predicate`."""
        self.findings.add_note(f"{self.get_full_name(name)} {predicate}")

    def find_values(self, name: str) -> list[ValueNode]:
        """Every definition of `name`. The last one takes effect."""
        return self.node.find_values(self.prefix + name)

    def get_value(self, name: str, default: ParameterValue = None) -> ParameterValue:
        """The current value. Adds a note if the file has conflicting definitions."""
        values = self.find_values(name)
        lines = [value.line for value in values]
        if len({repr(value.original) for value in values}) > 1 and None not in lines:
            line_list = " and ".join(map(str, lines))
            self.add_note(name, f"is set on lines {line_list}. Line {lines[-1]} takes effect.")
        return values[-1].current if values else default

    def get_positive_number(self, name: str, default: float) -> float:
        """The value if it is positive and finite. Otherwise `default`, with a note."""
        value = self.get_value(name, default)
        if _is_number(value) and 0 < value < math.inf:
            return float(value)
        text = format_value(value)
        self.add_note(name, f"is {text}, not a positive number; {default} was assumed.")
        return default

    def get_magnitude(self, name: str, default: NumericValue) -> float | None:
        """The absolute value of a number, or of a list's yaw item.

        Returns:
            None, with a note, if the value is NaN or does not have the shape of `default`.

        Raises:
            InputError: The value is a quoted number.
        """
        value = self.get_value(name, default)
        if not isinstance(default, list):
            yaw, expected = value, "a number"
        else:
            yaw = value[-1] if isinstance(value, list) and len(value) in (3, 6) else None
            expected = "a list of 3 or 6 numbers"
        if isinstance(yaw, str) and DOUBLE_PATTERN.fullmatch(yaw):
            raise InputError(
                f"{self.get_full_name(name)} is {format_value(value)}: ROS parses a quoted number "
                "as a string, and rejects it; remove the quotes"
            )
        if not _is_number(yaw) or math.isnan(yaw):
            self.add_note(name, f"is {format_value(value)}, not {expected}, so it was not checked.")
            return None
        return float(abs(yaw))

    def set_value(
        self, name: str, default: ParameterValue, value: ParameterValue, reason: str
    ) -> None:
        """Change a parameter and record the change. A missing one is added if `adds_missing`."""
        if values := self.find_values(name):
            value_node, old_value = values[-1], values[-1].current
            value_node.set_value(value)
        elif self.adds_missing:
            value_node, old_value = self.node.add_parameter(self.prefix + name, value), default
        else:
            return
        if isinstance(old_value, float) and not math.isfinite(old_value):
            old_value = None
        change = Change(self.get_full_name(name), old_value, value, reason, value_node.line)
        change = self.findings.changes.setdefault(value_node, change)
        change.new, change.reason = value, reason

    def clamp_magnitude(
        self,
        name: str,
        default: NumericValue,
        upper_bounds: Sequence[Bound] = (),
        lower_bound: Bound | None = None,
        *,
        allows_zero: bool = False,
        sign: int | None = None,
    ) -> float | None:
        """Clamp the magnitude of a number, or of a list's yaw item.

        Args:
            name: The parameter.
            default: Upstream's default.
            upper_bounds: The lowest applies.
            lower_bound: It takes precedence over `upper_bounds`.
            allows_zero: Whether 0 is exempt from `lower_bound`.
            sign: 1 or -1, which every item must have. None keeps the signs.

        Returns:
            The resulting magnitude, or None as for `get_magnitude`.

        Raises:
            InputError: The value is a quoted number.
        """
        if (original := self.get_magnitude(name, default)) is None:
            return None
        value = self.get_value(name, default)
        items = value if isinstance(value, list) else [value]
        magnitude, reason = original, ""
        if upper_bounds and magnitude > min(upper_bounds).value:
            magnitude, reason = min(upper_bounds)
        if lower_bound and magnitude < lower_bound.value and not (allows_zero and magnitude == 0):
            magnitude, reason = lower_bound
        reasons = [reason] if magnitude != original else []
        if sign and any(_is_number(item) and sign * item < 0 for item in items):
            required_sign = "positive" if sign > 0 else "negative"
            reasons.insert(0, f"The sign is wrong: it must be {required_sign}.")
        if reasons:
            # Adding 0.0 turns -0.0 into 0.0.
            new_items = [
                math.copysign(item, sign or item) + 0.0 if _is_number(item) else item
                for item in items[:-1]
            ]
            new_items.append(math.copysign(magnitude, sign or cast("float", items[-1])))
            new_value = new_items if isinstance(value, list) else new_items[0]
            self.set_value(name, default, new_value, " ".join(reasons))
        elif any(type(item) is int for item in items):
            self.add_note(name, "has an integer where ROS needs a double: write 1.0 for 1.")
        return magnitude

    def clamp_max_rate(
        self, name: str, default: NumericValue, *upper_bounds: Bound, sign: int = 1
    ) -> float | None:
        """Clamp a maximum yaw command to the base's range and to `upper_bounds`, in rad/s.

        A value of 0 is kept, with a note. Returns and raises as `clamp_magnitude` does.
        """
        upper_bounds = self.base.max_command, *upper_bounds
        rate = self.clamp_magnitude(
            name, default, upper_bounds, self.base.min_command, allows_zero=True, sign=sign
        )
        if rate == 0 and self.adds_missing:
            self.add_note(name, "is 0, which allows no turning.")
        return rate

    def clamp_min_rate(self, name: str, default: float, max_rate: float | None) -> float | None:
        """Clamp a minimum yaw command to the base's range and to `max_rate`, in rad/s.

        Returns and raises as `clamp_magnitude` does.
        """
        upper_bounds = [self.base.max_command]
        if max_rate:
            upper_bounds.append(Bound(max_rate, "The minimum rate cannot exceed the maximum rate."))
        return self.clamp_magnitude(name, default, upper_bounds, self.base.min_command)


def _is_number(value: ParameterValue) -> TypeGuard[float]:
    """Whether `value` is an int or a float, and not a bool."""
    return type(value) in (int, float)
