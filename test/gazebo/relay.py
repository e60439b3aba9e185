"""Stands in for ros_gz_bridge's `parameter_bridge`, and reads the same `config_file`.

It knows the types of gazebo/bridge.yaml. An entry whose ROS package is not installed is left out.
"""

import contextlib
import importlib
import importlib.util
import json
import os
import signal
import subprocess
import threading
from functools import partial
from pathlib import Path

import rclpy
import yaml
from geometry_msgs.msg import TransformStamped
from rclpy.executors import ExternalShutdownException
from rclpy.signals import SignalHandlerOptions


def fill(target, fields, axes="xyz"):
    for axis in axes:
        setattr(target, axis, float(fields.get(axis, 0)))  # protobuf leaves zeros out


def fill_time(stamp, fields):
    stamp.sec, stamp.nanosec = int(fields.get("sec", 0)), fields.get("nsec", 0)


def fill_frames(message, header):
    names = {item["key"]: item["value"][0] for item in header["data"]}
    fill_time(message.header.stamp, header["stamp"])
    message.header.frame_id, message.child_frame_id = names["frame_id"], names["child_frame_id"]


def fill_clock(message, fields):
    fill_time(message.clock, fields.get("sim", {}))


def fill_odometry(message, fields):
    fill_frames(message, fields["header"])
    fill(message.pose.pose.position, fields["pose"]["position"])
    fill(message.pose.pose.orientation, fields["pose"]["orientation"], "xyzw")
    fill(message.twist.twist.linear, fields["twist"]["linear"])
    fill(message.twist.twist.angular, fields["twist"]["angular"])


def fill_transforms(message, fields):
    for pose in fields["pose"]:
        message.transforms.append(stamped := TransformStamped())
        fill_frames(stamped, pose["header"])
        fill(stamped.transform.translation, pose["position"])
        fill(stamped.transform.rotation, pose["orientation"], "xyzw")


def twist_fields(message):
    parts = {"linear": message.linear, "angular": message.angular}
    return {name: {axis: getattr(part, axis) for axis in "xyz"} for name, part in parts.items()}


CONVERTERS = {
    ("GZ_TO_ROS", "gz.msgs.Clock", "rosgraph_msgs/msg/Clock"): fill_clock,
    ("GZ_TO_ROS", "gz.msgs.Odometry", "nav_msgs/msg/Odometry"): fill_odometry,
    ("GZ_TO_ROS", "gz.msgs.Pose_V", "tf2_msgs/msg/TFMessage"): fill_transforms,
    ("ROS_TO_GZ", "gz.msgs.Twist", "geometry_msgs/msg/Twist"): twist_fields,
}


def main():
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits "ignore"
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    node = rclpy.create_node("ros_gz_bridge")
    listed = yaml.safe_load(Path(node.declare_parameter("config_file", "").value).read_text())
    entries = [e for e in listed if importlib.util.find_spec(e["ros_type_name"].split("/")[0])]
    python = Path(os.environ["GP_EXPLORER_GAZEBO"], "bin", "python")
    gazebo = subprocess.Popen(
        [python, "-I", Path(__file__).with_name("relay_gazebo.py"), json.dumps(entries)],
        env={name: value for name, value in os.environ.items() if name != "LD_LIBRARY_PATH"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )

    def to_gazebo(number, convert, message):
        print(json.dumps([number, convert(message)]), file=gazebo.stdin, flush=True)

    def to_ros():
        for line in gazebo.stdout:
            number, fields = json.loads(line)
            publisher, convert = publishers[number]
            convert(message := publisher.msg_type(), fields)
            publisher.publish(message)

    publishers = {}
    for number, entry in enumerate(entries):
        package, _, name = entry["ros_type_name"].split("/")
        kind = getattr(importlib.import_module(f"{package}.msg"), name)
        convert = CONVERTERS[entry["direction"], entry["gz_type_name"], entry["ros_type_name"]]
        topic = entry["ros_topic_name"]
        if entry["direction"] == "GZ_TO_ROS":
            publishers[number] = node.create_publisher(kind, topic, 10), convert
        else:
            node.create_subscription(kind, topic, partial(to_gazebo, number, convert), 10)
    reader = threading.Thread(target=to_ros)
    reader.start()
    with contextlib.suppress(KeyboardInterrupt, ExternalShutdownException):
        while reader.is_alive():
            rclpy.spin_once(node, timeout_sec=0.2)
    gazebo.stdin.close()
    reader.join()
    return gazebo.wait()


if __name__ == "__main__":
    raise SystemExit(main())
