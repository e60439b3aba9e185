"""Typed, frozen, validated settings.

A group of settings is a frozen dataclass derived from `Settings`. Groups nest, and a setting's
full name joins the path with dots, as ROS parameters do. The same declarations give the defaults,
the ROS parameter descriptors and the parameter reference.
"""

import dataclasses
import difflib
import math
import numbers
from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

from gp_explorer.errors import SettingsError

_KIND_NAMES = {
    bool: "true or false",
    int: "a whole number",
    float: "a finite number",
    str: "text",
    tuple: "a list of finite numbers",
}


@dataclasses.dataclass(frozen=True)
class Parameter:
    """One setting. Its type is its default's: bool, int, float, str or a tuple of floats."""

    name: str
    default: Any
    description: str
    low: float | None = None
    high: float | None = None
    choices: tuple[str, ...] = ()

    def checked(self, value: Any) -> Any:
        """The value in this setting's own type, or a `SettingsError` that names the setting."""
        kind = type(self.default)
        if not _is_kind(value, kind):
            raise SettingsError(f"{self.name} must be {_KIND_NAMES[kind]}, not {value!r}")
        if self.choices and value not in self.choices:
            raise SettingsError(
                f"{self.name} must be one of {', '.join(self.choices)}, not {value!r}"
            )
        for item in value if kind is tuple else (value,):
            if self.low is not None and item < self.low:
                raise SettingsError(f"{self.name} must be at least {self.low:g}, not {item!r}")
            if self.high is not None and item > self.high:
                raise SettingsError(f"{self.name} must be at most {self.high:g}, not {item!r}")
        return tuple(map(float, value)) if kind is tuple else kind(value)


def _is_kind(value: Any, kind: type) -> bool:
    if kind is tuple:
        return isinstance(value, list | tuple) and all(_is_kind(item, float) for item in value)
    if kind in (int, float):
        is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
        return is_number and math.isfinite(value) and (kind is float or value == int(value))
    return isinstance(value, kind)


def setting(
    default: Any,
    description: str,
    low: float | None = None,
    high: float | None = None,
    choices: tuple[str, ...] = (),
) -> Any:
    """Declare a setting. The description gives its unit."""
    declared = Parameter("", default, description, low, high, choices)
    return dataclasses.field(default=default, metadata={"parameter": declared})


def group(kind: type["Settings"]) -> Any:
    """Declare a nested group of settings."""
    return dataclasses.field(default_factory=kind, metadata={"group": kind})


@dataclasses.dataclass(frozen=True)
class Settings:
    """Base of every group. Construction checks each value."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            if "parameter" in field.metadata:
                parameter = dataclasses.replace(field.metadata["parameter"], name=field.name)
                object.__setattr__(self, field.name, parameter.checked(getattr(self, field.name)))


SettingsT = TypeVar("SettingsT", bound=Settings)


def parameters(kind: type[Settings], prefix: str = "") -> Iterator[Parameter]:
    """Every setting of a group and its subgroups, by full name."""
    for field in dataclasses.fields(kind):
        if "group" in field.metadata:
            yield from parameters(field.metadata["group"], f"{prefix}{field.name}.")
        else:
            yield dataclasses.replace(field.metadata["parameter"], name=prefix + field.name)


def build_settings(kind: type[SettingsT], values: Mapping[str, Any]) -> SettingsT:
    """Settings from values keyed by full name; the others keep their defaults."""
    known = {parameter.name: parameter for parameter in parameters(kind)}
    for name in values:
        if name not in known:
            nearest = difflib.get_close_matches(name, known, n=1)
            hint = f"; did you mean {nearest[0]}?" if nearest else ""
            raise SettingsError(f"unknown setting {name}{hint}")
    return _build(kind, {name: known[name].checked(value) for name, value in values.items()}, "")


def _build(kind: type[SettingsT], values: Mapping[str, Any], prefix: str) -> SettingsT:
    arguments = {}
    for field in dataclasses.fields(kind):
        name = prefix + field.name
        if "group" in field.metadata:
            arguments[field.name] = _build(field.metadata["group"], values, f"{name}.")
        elif name in values:
            arguments[field.name] = values[name]
    return kind(**arguments)
