import unittest

import pytest
from launch_case import LATCHED, Scene, clean_exit, publish_log
from rosette import rosette


@pytest.mark.launch_test
def generate_test_description():
    scene = Scene()
    file = scene.folder / "my robot.yaml"
    file.write_text("magnetometer_node: {ros__parameters: {backend: topic}}")
    return scene.launch("robot", params_file=file, boundary=[-3, -3, 3, -3, 3, 3, -3, 3])


class TestRobot(unittest.TestCase):
    def test_it_maps_and_moves_only_once_asked(self, scene):
        from geometry_msgs.msg import PoseStamped, Twist
        from sensor_msgs.msg import PointCloud2
        from std_msgs.msg import Bool, String

        ros, log = scene.ros, rosette(rows=300)[0]
        goals, commands = ros.listen(PoseStamped, "goal_pose"), ros.listen(Twist, "cmd_vel")
        clouds = ros.listen(PointCloud2, "magnetic_map", LATCHED)
        statuses = ros.listen(String, "explore/status", LATCHED)
        ros.wait_for(lambda: statuses and ros.health("follower_node"), "the nodes")

        def has_moved():
            return any(command != Twist() for command in commands)

        publish_log(ros, log, "magnetic_field")
        ros.wait_for(lambda: clouds and clouds[-1].width > 100, "a map")
        assert statuses[-1].data.startswith("waiting")
        assert not goals
        assert not has_moved()

        ros.publisher(Bool, "explore/resume").publish(Bool(data=True))
        publish_log(ros, rosette(rows=600, skip=300)[0], "magnetic_field")
        assert goals
        assert has_moved()


TestExit = clean_exit(["magnetometer_node", "slam_node", "explorer_node", "follower_node"], maps=1)
