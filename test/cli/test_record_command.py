import subprocess
import sys

import numpy as np
import pytest

pytest.importorskip("rosbags")

from gp_explorer.cli.main import main
from gp_explorer.io.logs import read_log
from gp_explorer.sensors.settings import StreamSettings
from gp_explorer.sim.scoring import align_path

SHORT_RUN = """
explorer_node: {ros__parameters: {stop.distance: 12}}
magnetometer_node: {ros__parameters: {sensor.lever_arm: [0.1, 0]}}
"""


@pytest.mark.parametrize("storage", ["mcap", "sqlite3"])
def test_a_recorded_bag_can_be_mapped(tmp_path, storage):
    config, bag, out = (tmp_path / name for name in ("short.yaml", "bag", "map"))
    config.write_text(SHORT_RUN)
    assert main(["record", "--out", str(bag), "--config", str(config), "--storage", storage]) == 0
    log = read_log(bag)
    assert log.lever_arm == pytest.approx([0.1, 0])
    assert log.notes == []
    assert main(["slam", str(bag), "--out", str(out)]) == 0
    truth = read_log(bag, StreamSettings(odometry_topic="ground_truth")).odometry
    mapped = np.loadtxt(out / "trajectory.tum")[:, 1:]
    assert align_path(mapped, truth)[1] < align_path(log.odometry, truth)[1]


def test_nothing_is_overwritten(tmp_path, capsys):
    (tmp_path / "metadata.yaml").write_text("an earlier bag")
    assert main(["record", "--out", str(tmp_path)]) == 1
    assert "exists already" in capsys.readouterr().err
    assert [file.read_text() for file in tmp_path.iterdir()] == ["an earlier bag"]


@pytest.mark.parametrize("command", ["record --out new", "slam old.mcap --out map"])
def test_an_unusable_rosbags_is_named(tmp_path, command):
    program = (
        "import os, sys, types; from gp_explorer.cli.main import main; os.chdir(sys.argv[1]);"
        "sys.modules['rosbags'] = types.ModuleType('rosbags'); sys.exit(main(sys.argv[2:]))"
    )
    words = [sys.executable, "-c", program, tmp_path, *command.split()]
    result = subprocess.run(words, capture_output=True, text=True, check=False)
    assert result.returncode == 1
    assert "pip install rosbags" in result.stderr
    assert "Traceback" not in result.stderr
