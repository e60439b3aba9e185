"""Parameters: the generated files, the descriptors, and refusals at start-up."""

import pytest
from rcl_interfaces.srv import DescribeParameters, GetParameters

from gp_explorer.io.config import load_settings
from gp_explorer.io.share import share_folder
from gp_explorer.nodes.settings import NODE_SETTINGS
from gp_explorer.settings import parameters

CONFIG = share_folder() / "config"


def test_every_node_starts_on_the_shipped_files_and_describes_its_parameters(ros):
    for name in NODE_SETTINGS:
        ros.start(name, files=[CONFIG / "robot.yaml", CONFIG / "sim.yaml"], remap={"__ns": "/a"})
    for name, kind in NODE_SETTINGS.items():
        declared = list(parameters(kind))
        names = [parameter.name for parameter in declared]
        answer = ros.call(f"/a/{name}/describe_parameters", DescribeParameters, names=names)
        for parameter, descriptor in zip(declared, answer.descriptors, strict=True):
            assert descriptor.description == parameter.description
            if type(parameter.default) in (int, float) and parameter.low is not None:
                (limits,) = descriptor.integer_range or descriptor.floating_point_range
                assert limits.from_value == parameter.low
        ros.wait_for(lambda name=name: ros.health(f"/a/{name}"))
    ros.wait_for(lambda: int(ros.health_values("slam_node").get("keyframes", 0)) > 3)


def test_a_file_as_people_write_it_means_the_same_to_the_node_and_the_commands(ros, tmp_path):
    file = tmp_path / "my robot.yaml"
    text = """
        # Größe: 5 m
        /**:
          ros__parameters:
            particles: 50
        explorer_node:
          ros__parameters:
            boundary: [0, 0, 5.5, 0, 5.5, 4, 0, 4]
            robot_radius: 1
            costmap_topic: "walls"
            stop: {map_error: 5e-2}
    """
    file.write_text(text, encoding="utf-8-sig", newline="\r\n")
    ros.start("explorer_node", files=[file])
    names = ["boundary", "robot_radius", "stop.map_error", "costmap_topic"]
    values = ros.call("explorer_node/get_parameters", GetParameters, names=names).values
    settings = load_settings(file, "explorer_node", NODE_SETTINGS)
    assert tuple(values[0].double_array_value) == settings.boundary
    assert [value.double_value for value in values[1:3]] == [1.0, settings.stop.map_error]
    assert values[3].string_value == settings.costmap_topic


@pytest.mark.parametrize(
    ("node", "given", "message"),
    [
        ("slam_node", {"partciles": 100}, "unknown setting partciles; did you mean particles?"),
        ("slam_node", {"input.max_field": 6.5e-5}, "input.max_field must be at least 70"),
        ("slam_node", {"mode": "localization"}, "set map_file_name"),
        ("slam_node", {"map_file_name": "latest"}, "holds no map"),
        ("slam_node", {"map_folder": __file__}, "cannot write to map_folder"),
        ("explorer_node", {"boundary": [0.0, 0.0, 1.0]}, "boundary"),
        ("follower_node", {"limits.max_speed": "fast"}, "limits.max_speed must be a finite number"),
    ],
)
def test_a_bad_parameter_is_named_at_start_up(ros, node, given, message):
    process = ros.start(node, given)
    assert ros.wait_for_exit(process) == 1
    assert message in process.output
