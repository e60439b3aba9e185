"""Settings from the nodes' own ROS parameter files."""

import difflib
import fnmatch
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml

from gp_explorer.errors import SettingsError
from gp_explorer.settings import Settings, build_settings, parameters

MAX_FILE_BYTES = 1 << 20
_MARKER = "ros__parameters"
ROS_OWN_PARAMETERS = ("use_sim_time", "start_type_description_service", "qos_overrides")
_TRUTH = dict.fromkeys(("true", "yes", "on", "y"), True) | dict.fromkeys(
    ("false", "no", "off", "n"), False
)

Section = dict[str, yaml.Node]  # by a setting's full name


def load_settings(
    path: Path | str | None, node_name: str, node_settings: Mapping[str, type[Settings]]
) -> Any:
    """One node's settings from a parameter file, or its defaults without one.

    The sections of every node in `node_settings` are checked, and other programs' are left alone.
    """
    if path is None:
        return node_settings[node_name]()
    try:
        sections = list(_sections(_compose(Path(path)), ""))
        _check_section_names(sections, node_settings)
        settings = {
            name: build_settings(kind, _values(sections, name, kind))
            for name, kind in node_settings.items()
        }
    except SettingsError as error:
        raise SettingsError(f"{path}: {error}") from error
    return settings[node_name]


def _compose(path: Path) -> yaml.Node | None:
    """The file as untyped nodes. YAML 1.1 would make text of 1e-6, and hide repeated keys."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise SettingsError(f"a settings file may have at most {MAX_FILE_BYTES} bytes")
        with path.open("rb") as file:
            return yaml.compose(file, yaml.BaseLoader)
    except OSError as error:
        raise SettingsError(f"cannot be read: {error.strerror}") from error
    except yaml.YAMLError as error:
        raise SettingsError(f"not valid YAML: {' '.join(str(error).split())}") from error


def _is_empty(node: yaml.Node | None) -> bool:
    return node is None or node.value == ""


def _entries(node: yaml.MappingNode) -> Iterator[tuple[str, yaml.Node]]:
    for key, value in node.value:
        if value.start_mark.index < key.start_mark.index:
            raise SettingsError(f"line {key.start_mark.line + 1}: ROS reads no YAML aliases")
        yield str(key.value), value


def _sections(node: yaml.Node | None, name: str) -> Iterator[tuple[str, Section]]:
    """Each node name or pattern, with its namespace, and what the file sets for it."""
    if node is None or _is_empty(node):
        return
    if not isinstance(node, yaml.MappingNode):
        raise SettingsError(
            f"line {node.start_mark.line + 1}: {name.strip('/') or 'the text'} is not under a "
            f"node's name and then '{_MARKER}:' (with two underscores)"
        )
    for key, value in _entries(node):
        if key != _MARKER:
            yield from _sections(value, f"{name}/{key.strip('/')}")
        elif isinstance(value, yaml.MappingNode) and name:
            yield name, _flatten(value, "", {})
        elif not _is_empty(value):
            raise SettingsError(f"{_MARKER} must be under a node's name, and hold 'name: value's")


def _flatten(node: yaml.MappingNode, prefix: str, section: Section) -> Section:
    for key, value in _entries(node):
        name = prefix + key
        if isinstance(value, yaml.MappingNode):
            _flatten(value, f"{name}.", section)
        elif name in section:
            raise SettingsError(f"line {value.start_mark.line + 1}: {name} is set twice")
        elif name.split(".")[0] not in ROS_OWN_PARAMETERS:
            section[name] = value
    return section


def _applies(pattern: str, node_name: str) -> bool:
    return fnmatch.fnmatchcase(node_name, pattern.rsplit("/", 1)[-1])


def _check_section_names(
    sections: list[tuple[str, Section]], node_settings: Mapping[str, type[Settings]]
) -> None:
    """Refuse what would be silently ignored: a misspelt node, or a shared name that none has."""
    known = {parameter.name for kind in node_settings.values() for parameter in parameters(kind)}
    foreign = [name for name, _ in sections if not any(_applies(name, n) for n in node_settings)]
    for name in foreign:
        node = name.rsplit("/", 1)[-1]
        nearest = difflib.get_close_matches(node.lower(), node_settings, 1, 0.8)
        if nearest or len(foreign) == len(sections):
            expected = nearest[0] if nearest else " or ".join(node_settings)
            raise SettingsError(f"unknown node {node}; did you mean {expected}?")
    for name in (key for pattern, keys in sections if pattern.endswith("*") for key in keys):
        if name not in known:
            nearest = difflib.get_close_matches(name, known, 1, 0.8 if foreign else 0.6)
            if nearest or not foreign:
                hint = f"; did you mean {nearest[0]}?" if nearest else ""
                raise SettingsError(f"unknown setting {name}{hint}")


def _values(
    sections: list[tuple[str, Section]], node_name: str, kind: type[Settings]
) -> dict[str, Any]:
    """What the file sets for a node. A section that names it overrules one for all nodes."""
    types = {parameter.name: type(parameter.default) for parameter in parameters(kind)}
    shared: dict[str, Any] = {}
    own: dict[str, Any] = {}
    for pattern, section in sections:
        if not _applies(pattern, node_name):
            continue
        values = shared if pattern.endswith("*") else own
        for name, node in section.items():
            if values is own or name in types:
                value = _typed(node, types.get(name, str))
                if name in values and values[name] != value:
                    raise SettingsError(
                        f"two sections give {node_name} different values of {name}; "
                        "keep one robot's settings in a file"
                    )
                values[name] = value
    return shared | own


def _typed(node: yaml.Node, kind: type) -> Any:
    """A value in its setting's type. What does not fit stays text, to be refused by name."""
    if isinstance(node, yaml.SequenceNode):
        scalars = all(isinstance(item, yaml.ScalarNode) for item in node.value)
        return [_typed(item, float) for item in node.value] if scalars else "a nested list"
    text = node.value
    if kind is str or getattr(node, "style", None):
        return text
    if kind is bool:
        return _TRUTH.get(text.lower(), text)
    try:
        return int(text, 16) if text.lower().startswith("0x") else float(text)
    except ValueError:
        return text
