"""Writes config/*.yaml and docs/parameters.md from the settings: run it after changing one.

python -m gp_explorer.nodes.reference
"""

import json
import textwrap
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from gp_explorer.io.share import share_folder
from gp_explorer.nodes.settings import NODE_SETTINGS, SIMULATION_PARAMETERS
from gp_explorer.sensors.settings import MagnetometerSettings
from gp_explorer.settings import Parameter, parameters

ROOM = (-0.5, -0.5, 4.5, -0.5, 4.5, 3.5, -0.5, 3.5)

_ROBOT_HEAD = """\
# Every setting of a real robot, at its default. Copy this file, keep the lines that you change,
# and pass it as params_file:= to a launch file or as --config to a command."""
_SIM_HEAD = """\
# The simulated room of sim.launch.py and gp-explorer demo. robot.yaml lists the other settings.

/**:
  ros__parameters:
    use_sim_time: true"""
_PAGE_HEAD = """\
# Parameters

The nodes and the `gp-explorer` commands read the same YAML file; `config/robot.yaml` is a full one
to copy. A dotted name can also be written nested. An unknown name, a wrong type or a value out of
range stops a node at start-up, with a message that names it. Parameters are read-only while a node
runs, except `boundary` and `map_file_name`.

`python -m gp_explorer.nodes.reference` writes this page and `config/*.yaml` from the settings."""


def generated_files() -> dict[str, str]:
    """Each file's text, by its path in the checkout."""
    every = {node: list(parameters(kind)) for node, kind in NODE_SETTINGS.items()}
    robot = {**every, "magnetometer_node": list(parameters(MagnetometerSettings))}
    del robot["sim_robot_node"]
    values: dict[str, dict[str, Any]] = {n: dict(v) for n, v in SIMULATION_PARAMETERS.items()}
    values["explorer_node"]["boundary"] = ROOM
    simulation = {
        node: [p for p in listed if p not in robot.get(node, ()) or p.name in values[node]]
        for node, listed in every.items()
    }
    return {
        "config/robot.yaml": _join(_ROBOT_HEAD, _sections(robot, {})),
        "config/sim.yaml": _join(_SIM_HEAD, _sections(simulation, values)),
        "docs/parameters.md": _join(_PAGE_HEAD, (_table(*item) for item in every.items())),
    }


def _join(head: str, parts: Iterable[str]) -> str:
    return "\n\n".join([head, *parts]) + "\n"


def _sections(
    listed: Mapping[str, list[Parameter]], values: Mapping[str, Mapping[str, Any]]
) -> Iterator[str]:
    for node in filter(listed.get, listed):
        lines = []
        for parameter in listed[node]:
            value, allowed = values.get(node, {}).get(parameter.name, parameter.default), ""
            if parameter.choices:
                allowed = f" One of: {_allowed(parameter)}."
            lines += [f"# {line}" for line in textwrap.wrap(_sentence(parameter) + allowed, 94)]
            # ROS cannot read an empty list.
            lines.append(f"{'# ' * (value == ())}{parameter.name}: {_text(value)}")
        yield f"/**/{node}:\n  ros__parameters:\n" + textwrap.indent("\n".join(lines), "    ")


def _table(node: str, listed: list[Parameter]) -> str:
    rows = [
        f"| `{p.name}` | `{_text(p.default)}` | {_allowed(p)} | {_sentence(p)} |" for p in listed
    ]
    head = f"## {node}\n\n| Name | Default | Allowed | Meaning |\n| --- | --- | --- | --- |"
    return "\n".join([head, *rows])


def _sentence(parameter: Parameter) -> str:
    return parameter.description.removesuffix(".") + "."


def _text(value: Any) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(map(_text, value))}]"
    if isinstance(value, float):
        return np.format_float_positional(value, trim="0")
    return json.dumps(value, ensure_ascii=False)


def _allowed(parameter: Parameter) -> str:
    if parameter.low is None:
        return ", ".join(parameter.choices) if parameter.high is None else f"to {parameter.high:g}"
    if parameter.high is None:
        return f"from {parameter.low:g}"
    return f"{parameter.low:g} to {parameter.high:g}"


if __name__ == "__main__":
    for name, text in generated_files().items():
        (share_folder() / name).write_text(text, encoding="utf-8")
