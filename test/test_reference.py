import pytest
import yaml

from gp_explorer.io.config import load_settings
from gp_explorer.io.share import share_folder
from gp_explorer.nodes.reference import generated_files
from gp_explorer.nodes.settings import NODE_SETTINGS
from gp_explorer.settings import parameters

CONFIG = share_folder() / "config"


@pytest.mark.parametrize("name", generated_files())
def test_the_generated_files_are_current(request, name):
    text = (request.config.rootpath / name).read_text(encoding="utf-8")
    assert text == generated_files()[name], "run python -m gp_explorer.nodes.reference"


@pytest.mark.parametrize("node", NODE_SETTINGS)
def test_the_yaml_holds_every_setting_and_the_robot_has_the_defaults(node):
    assert load_settings(CONFIG / "robot.yaml", node, NODE_SETTINGS) == NODE_SETTINGS[node]()
    listed = set()
    for file in ("robot.yaml", "sim.yaml"):
        section = yaml.safe_load((CONFIG / file).read_bytes()).get(f"/**/{node}", {})
        listed |= set(section.get("ros__parameters", ()))
    assert listed >= {p.name for p in parameters(NODE_SETTINGS[node]) if p.default != ()}
