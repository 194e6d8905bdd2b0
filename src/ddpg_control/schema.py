"""The base class of all validated settings, and helpers for nested settings."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from ddpg_control.errors import InputError, create_unknown_name_error


class Schema(BaseModel):
    """Frozen settings that reject unknown names and non-finite numbers."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _check_names(cls, values: object) -> object:
        for name, value in values.items() if isinstance(values, dict) else ():
            if name not in cls.model_fields:
                raise create_unknown_name_error("setting", str(name), cls.model_fields)
            if isinstance(value, bool) and cls.model_fields[name].annotation in (int, float):
                raise InputError(f"{name} must be a number, not {str(value).lower()}")
        return values

    @classmethod
    def parse(cls, values: object, source: object) -> Self:
        """Validate `values`. Raises `InputError`, prefixed with their origin `source`."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            first_error = error.errors()[0]
            location = ".".join(map(str, first_error["loc"]))
            reason = first_error["msg"].removeprefix("Value error, ")
            if isinstance(first_error["input"], str | int | float):
                reason += f" (got {first_error['input']!r})"
            raise InputError(": ".join(filter(None, (str(source), location, reason)))) from error


def check_format(version: object, newest: int, source: object) -> None:
    """Raise `InputError` naming `source` unless `version` is a version from 1 to `newest`."""
    if isinstance(version, str) and version.isdecimal():  # Any number may be quoted.
        version = int(version)
    if not isinstance(version, int | float) or version < 1:
        raise InputError(
            f"{source}: '{version}' is not a format version; the current one is {newest}"
        )
    if version > newest:
        raise InputError(
            f"{source}: format {version} is newer than this release reads ({newest}); "
            "upgrade ddpg_control"
        )


def flatten_keys(values: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Flatten nested `values` to dotted names, as in ROS. An empty mapping is kept as a value."""
    flat: dict[str, Any] = {}
    for name, value in values.items():
        if isinstance(value, dict) and value:
            flat |= flatten_keys(value, f"{prefix}{name}.")
        else:
            flat[f"{prefix}{name}"] = value
    return flat


def merge_nested(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Recursively merge `changes`, whose names may be nested or dotted, over `base`."""
    merged = dict(base)
    for name, value in changes.items():
        group, dot, rest = str(name).partition(".")
        value = {rest: value} if dot else value
        if isinstance(value, Mapping):
            nested = merged.get(group)
            value = merge_nested(nested if isinstance(nested, Mapping) else {}, value)
        merged[group] = value
    return merged
