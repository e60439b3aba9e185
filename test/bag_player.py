"""Stands in for `ros2 bag play` where rosbag2 is not installed, with the options that are used."""

import argparse
import contextlib
import importlib
import importlib.util
import itertools
import signal
import time
from pathlib import Path

import rclpy
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.signals import SignalHandlerOptions
from rosbags.rosbag2 import Reader
from rosgraph_msgs.msg import Clock


def play(options):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits "ignore"
    rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
    node, names = rclpy.create_node("player"), dict(rule.split(":=") for rule in options.remap)
    clock, publishers = node.create_publisher(Clock, "/clock", 10), {}
    qos = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    with Reader(options.bag) as reader:
        for topic, info in reader.topics.items():
            package, _, name = info.msgtype.split("/")
            if topic in options.topics and importlib.util.find_spec(package):
                kind = getattr(importlib.import_module(f"{package}.msg"), name)
                publishers[topic] = node.create_publisher(kind, names.get(topic, topic), qos)
        messages = [(each.topic, stamp, bytes(data)) for each, stamp, data in reader.messages()]
    for _ in itertools.count() if options.loop else range(1):
        start = tick = time.monotonic() + options.delay
        for topic, stamp, data in messages:
            due = start + (stamp - messages[0][1]) * 1e-9 / options.rate
            time.sleep(max(0, due - time.monotonic()))
            if due >= tick:
                tick = due + 1 / options.clock
                clock.publish(Clock(clock=rclpy.time.Time(nanoseconds=stamp).to_msg()))
            if topic in publishers:
                publishers[topic].publish(data)
    time.sleep(0.5)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("bag", type=Path)
    for option in ("--clock", "--rate", "--delay"):
        parser.add_argument(option, type=float, required=True)
    parser.add_argument("--loop", action="store_true")
    parser.add_argument("--topics", nargs="+", required=True)
    parser.add_argument("--remap", nargs="+", default=[])
    with contextlib.suppress(KeyboardInterrupt):
        play(parser.parse_args())
