"""The room's true geometry, and running Gazebo in the environments of `make test-gazebo`."""

import contextlib
import os
import signal
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from gp_explorer.io.share import share_folder

WORLD = share_folder() / "gazebo" / "room.sdf"
BRIDGE = share_folder() / "gazebo" / "bridge.yaml"
CONFIG = share_folder() / "config" / "gazebo.yaml"
RELAY = Path(__file__).with_name("relay.py")
SDF = ElementTree.parse(WORLD)
ROBOT_RADIUS = float(SDF.findtext(".//model[@name='robot']//collision[@name='body']//radius"))


def clearance(points):
    """Metres from the robot's body, centred at points (n, 2), to the nearest wall or obstacle."""
    distances = []
    for model in SDF.iterfind(".//model[static='true']"):
        x, y, _, *turn = map(float, model.findtext("pose").split())
        assert not any(turn)
        if size := model.findtext(".//collision//box/size"):
            beyond = np.abs(points - [x, y]) - np.array(size.split()[:2], dtype=float) / 2
            distances.append(np.linalg.norm(beyond.clip(0), axis=1))
        elif radius := model.findtext(".//collision//cylinder/radius"):
            distances.append(np.linalg.norm(points - [x, y], axis=1) - float(radius))
    return np.min(distances, axis=0) - ROBOT_RADIUS


def gazebo_environment(variable):
    """The process environment of the Gazebo that a variable names, on a partition of its own."""
    if variable not in os.environ:
        pytest.skip("needs Gazebo: run `make test-gazebo`")
    os.environ.update(GZ_IP="127.0.0.1", GZ_PARTITION=f"gp_explorer_{os.getpid()}")
    environment = {name: value for name, value in os.environ.items() if name != "LD_LIBRARY_PATH"}
    return environment | {"PATH": f"{os.environ[variable]}/bin:{os.environ['PATH']}"}


@contextlib.contextmanager
def running(command, environment=None):
    """A process that must exit cleanly on SIGINT."""
    with subprocess.Popen([str(word) for word in command], env=environment) as process:
        try:
            yield process
        finally:
            process.send_signal(signal.SIGINT)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(30)
            process.kill()
    assert process.returncode == 0, command


def gazebo(environment, speed):
    rate = speed / float(SDF.findtext(".//max_step_size"))
    return running(["gz", "sim", "-s", "-r", "-z", f"{rate:g}", WORLD], environment)
