from dataclasses import dataclass

import pytest

from gp_explorer.errors import SettingsError
from gp_explorer.io.config import load_settings
from gp_explorer.settings import Settings, group, setting


@dataclass(frozen=True)
class Noise(Settings):
    floor: float = setting(0.1, "", 0, 1)


@dataclass(frozen=True)
class Mapper(Settings):
    particles: int = setting(100, "", 1, 1000)
    broadcast: bool = setting(True, "")
    frame: str = setting("map", "")
    noise: Noise = group(Noise)


@dataclass(frozen=True)
class Explorer(Settings):
    frame: str = setting("map", "")
    boundary: tuple[float, ...] = setting((), "")


NODES = {"slam_node": Mapper, "explorer_node": Explorer}


def section(body, name="slam_node"):
    return f"{name}:\n  ros__parameters:\n    {body}\n"


@pytest.fixture
def load(tmp_path):
    def load(content, node="slam_node"):
        path = tmp_path / "robot.yaml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_settings(path, node, NODES)

    return load


def test_without_a_file_or_a_section_the_defaults_hold(load):
    assert load_settings(None, "slam_node", NODES) == load("# nothing\n") == load(section(""))
    assert load(section("boundary: [1]", "explorer_node")) == Mapper()


@pytest.mark.parametrize(
    "content",
    [
        *(section("particles: 7", name) for name in ("/slam_node", "/**", "/**/slam_node", "/a/*")),
        section("particles: 7", "/robot1/slam_node"),
        "robot1:\n  slam_node:\n    ros__parameters: {particles: 7}",
        section("particles: 7") + section("particles: 9", "/**"),
        section("particles: 7\n    use_sim_time: true\n    boundary: [1, 2]", "/**"),
        section("particles: 7") + section("laser: 1", "amcl") + section("wheels: 2", "/**"),
        section("particles: 7.0"),
        section("particles: 0x07"),
        section("particles: 7").replace("\n", "\r\n").encode("utf-8-sig"),
        section("particles: 7").encode("utf-16"),
    ],
)
def test_every_form_of_section_is_read(load, content):
    assert load(content) == Mapper(particles=7)


@pytest.mark.parametrize(
    "body", ["noise.floor: 1e-6", "noise: {floor: 1.0E-6}", "noise.floor: .000001"]
)
def test_numbers_are_read_as_people_write_them(load, body):
    assert load(section(body)).noise.floor == 1e-6


def test_a_value_is_read_in_its_settings_type(load):
    assert load(section("broadcast: no\n    frame: no")) == Mapper(broadcast=False, frame="no")
    explorer = load(section("boundary: [0, 1.5, 2e1]", "explorer_node"), "explorer_node")
    assert explorer.boundary == (0, 1.5, 20)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (section("partciles: 7"), "unknown setting partciles; did you mean particles"),
        (section("partciles: 7", "/**"), "did you mean particles"),
        (section("boundry: [1]", "explorer_node"), "did you mean boundary"),
        (section("particles: 7", "slam_nod"), "did you mean slam_node"),
        (section("particles: 7", "mapper"), "unknown node mapper"),
        (section("particles: many"), "particles must be a whole number"),
        (section("particles: 2.5"), "particles must be a whole number"),
        (section("particles: '7'"), "particles must be a whole number"),
        (section("particles:"), "particles must be a whole number"),
        (section("particles: 1e9"), "particles must be at most 1000"),
        (section("noise.floor: 0,5"), "noise.floor must be a finite number, not '0,5'"),
        (section("noise.floor: nan"), "noise.floor must be a finite number"),
        (section("broadcast: 2"), "broadcast must be true or false"),
        (section("frame: [a]"), "frame must be text"),
        (section("boundary: [[0, 0], [1, 1]]", "explorer_node"), "boundary must be a list"),
        (section("particles: 7\n    particles: 8"), "line 4: particles is set twice"),
        (section("particles: 7", "/a/slam_node") + section("particles: 8"), "different values"),
        ("particles: 7", "ros__parameters"),
        (section("particles: 7").replace("__", "_"), "two underscores"),
        (section("particles:7"), "ros__parameters must"),
        ("slam_node:\n\tros__parameters:", "not valid YAML.*line 2"),
        ("a: &a\n  b: *a", "aliases"),
        ("#" * 2_000_000, "at most"),
    ],
    ids=lambda value: value[:40],
)
def test_a_mistake_is_refused_by_name(load, content, cause):
    with pytest.raises(SettingsError, match=f"robot.yaml: .*{cause}"):
        load(content)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(SettingsError, match=r"none\.yaml: cannot be read"):
        load_settings(tmp_path / "none.yaml", "slam_node", NODES)
