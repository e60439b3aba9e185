"""ROS parameters from settings."""

import sys
from collections.abc import Collection
from functools import reduce
from typing import Any

from rcl_interfaces.msg import FloatingPointRange, IntegerRange, ParameterDescriptor
from rclpy.node import Node

from gp_explorer.nodes.settings import NODE_SETTINGS
from gp_explorer.settings import Parameter, SettingsT, build_settings, parameters

_ROS_OWN = ("use_sim_time", "start_type_description_service", "qos_overrides")


def declare_settings(node: Node, kind: type[SettingsT], writable: Collection[str]) -> SettingsT:
    """Check what the user gave, and declare every setting with its description and range.

    The node must have declared its overrides automatically: that is how misspelt ones are seen.
    """
    given = {
        name: node.get_parameter(name).value
        for name in node.get_parameters_by_prefix("")
        if name.split(".")[0] not in _ROS_OWN
    }
    for name in given:
        node.undeclare_parameter(name)
    own = {parameter.name: parameter for parameter in parameters(kind)}
    # A `/**` section reaches every node, and ROS does not say which section a value came from.
    siblings = {p.name for other in NODE_SETTINGS.values() for p in parameters(other)} - set(own)
    if ignored := sorted(siblings & set(given)):
        node.get_logger().warning(f"ignoring another node's parameters: {', '.join(ignored)}")
    values = {
        name: value for name, value in given.items() if name not in siblings and value is not None
    }
    settings = build_settings(kind, values)
    for name, parameter in own.items():
        value: Any = reduce(getattr, name.split("."), settings)
        node.declare_parameter(
            name,
            list(value) if isinstance(value, tuple) else value,
            _descriptor(parameter, read_only=name not in writable),
            ignore_override=True,
        )
    return settings


def _descriptor(parameter: Parameter, read_only: bool) -> ParameterDescriptor:
    descriptor = ParameterDescriptor(description=parameter.description, read_only=read_only)
    low, high, kind = parameter.low, parameter.high, type(parameter.default)
    descriptor.dynamic_typing = kind is tuple  # ROS takes an empty list for one of bytes
    if parameter.choices:
        descriptor.additional_constraints = f"one of {', '.join(parameter.choices)}"
    elif kind in (int, float) and (low, high) != (None, None):
        most = sys.maxsize if kind is int else sys.float_info.max
        ends = {
            "from_value": kind(-most if low is None else low),
            "to_value": kind(most if high is None else high),
        }
        if kind is int:
            descriptor.integer_range = [IntegerRange(**ends, step=1)]
        else:
            descriptor.floating_point_range = [FloatingPointRange(**ends)]
    return descriptor
