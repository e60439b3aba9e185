"""tf2_msgs and nav2_msgs have no wheels, so the interfaces in use are generated here, by rosidl."""

import ctypes
import fcntl
import hashlib
import importlib.metadata
import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

INTERFACES = {
    "tf2_msgs": ("msg/TFMessage.msg", "geometry_msgs/TransformStamped[] transforms\n"),
    "nav2_msgs": (
        "action/NavigateToPose.action",
        "geometry_msgs/PoseStamped pose\nstring behavior_tree\n---\n"
        "uint16 error_code\nstring error_msg\n---\nfloat32 distance_remaining\n",
    ),
}
MANIFEST = """<package format="3">
  <name>{package}</name><version>0.0.0</version><description>For tests</description>
  <maintainer email="nobody@example.org">gp_explorer</maintainer><license>Apache-2.0</license>
  <buildtool_depend>ament_cmake</buildtool_depend><depend>geometry_msgs</depend>
  <member_of_group>rosidl_interface_packages</member_of_group>
</package>
"""
BUILD = """cmake_minimum_required(VERSION 3.21)
project({package})
find_package(ament_cmake REQUIRED)
find_package(geometry_msgs REQUIRED)
find_package(rosidl_default_generators REQUIRED)
rosidl_generate_interfaces({package} {file} DEPENDENCIES geometry_msgs)
# The wheels name Python's and numpy's headers where their own build machine had them.
get_directory_property(imported IMPORTED_TARGETS)
list(FILTER imported INCLUDE REGEX "__rosidl_generator_py$")
set_target_properties(${{imported}} PROPERTIES INTERFACE_INCLUDE_DIRECTORIES "")
ament_package()
"""


@pytest.fixture(scope="session")
def generated_environment():
    """Makes both packages importable here, and gives the variables that do so for a child."""
    if all(map(find_spec, INTERFACES)):
        return {}
    if not (shutil.which("cmake") and shutil.which("c++")):
        pytest.skip("generating tf2_msgs and nav2_msgs needs cmake and a C++ compiler")
    if not Path(sys.prefix, "share", "rosidl_default_generators").is_dir():
        pytest.skip("generating tf2_msgs and nav2_msgs needs the rosidl wheels of the dev extra")
    recipe = (Path(__file__).read_text(), sys.prefix, importlib.metadata.version("rclpy"))
    digest = hashlib.sha256(repr(recipe).encode()).hexdigest()[:12]
    prefix = Path(__file__).resolve().parents[2] / ".cache" / f"interfaces-{digest}"
    prefix.mkdir(parents=True, exist_ok=True)
    with (prefix / "built").open("a+") as marker:
        fcntl.flock(marker, fcntl.LOCK_EX)
        if not (prefix / "built").read_text():
            for package, (file, text) in INTERFACES.items():
                _generate(prefix, package, file, text)
            marker.write("yes")
    # ROS opens type support by its bare name, which finds a library that is already loaded.
    for library in (prefix / "lib").glob("*.so"):
        ctypes.CDLL(str(library))
    modules = next(prefix.glob("**/site-packages"))
    sys.path.append(str(modules))
    paths = {"PYTHONPATH": modules, "LD_LIBRARY_PATH": prefix / "lib"}
    return {
        name: os.pathsep.join(filter(None, [str(path), os.environ.get(name)]))
        for name, path in paths.items()
    }


@pytest.fixture
def full_ros(ros, generated_environment):
    """The `ros` fixture, with TF and Nav2's action available to the test and to the nodes."""
    ros.environment = {**ros.environment, **generated_environment}
    return ros


def _generate(prefix, package, file, text):
    source, build = prefix / "source" / package, prefix / "build" / package
    (source / file).parent.mkdir(parents=True, exist_ok=True)
    (source / file).write_text(text)
    (source / "package.xml").write_text(MANIFEST.format(package=package))
    (source / "CMakeLists.txt").write_text(BUILD.format(package=package, file=file))
    options = {
        "CMAKE_INSTALL_PREFIX": prefix,
        "CMAKE_INSTALL_RPATH": prefix / "lib",
        "CMAKE_PREFIX_PATH": sys.prefix,
        "Python3_EXECUTABLE": sys.executable,
        "BUILD_TESTING": "OFF",
    }
    environment = {**os.environ, "AMENT_PREFIX_PATH": sys.prefix}
    for arguments in (
        ["-S", source, "-B", build, *(f"-D{name}={value}" for name, value in options.items())],
        ["--build", build, "--target", "install"],
    ):
        result = subprocess.run(
            ["cmake", *arguments], env=environment, capture_output=True, text=True, check=False
        )
        assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
    shutil.rmtree(build)
