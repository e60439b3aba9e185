"""The relay's Gazebo half. It runs in Gazebo's own Python, which cannot load the ROS wheels.

The argument is the bridge's entries as JSON. Each line in or out is [entry number, message].
"""

import importlib
import json
import os
import re
import signal
import sys
from functools import partial

from google.protobuf.json_format import MessageToDict, ParseDict
from gz.transport import Node


def message_type(name):
    kind = name.removeprefix("gz.msgs.")
    module = re.sub("(?<=[a-z])([A-Z])", r"_\1", kind).lower()
    return getattr(importlib.import_module(f"gz.msgs.{module}_pb2"), kind)


def forward(number, message):
    fields = MessageToDict(message, preserving_proto_field_name=True)
    os.write(1, json.dumps([number, fields]).encode() + b"\n")  # one write: threads share the pipe


def main():
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the ROS half ends this one by closing its input
    node, publishers = Node(), {}
    for number, entry in enumerate(json.loads(sys.argv[1])):
        kind, topic = message_type(entry["gz_type_name"]), entry["gz_topic_name"]
        if entry["direction"] == "GZ_TO_ROS":
            assert node.subscribe(kind, topic, partial(forward, number))
        else:
            publishers[number] = node.advertise(topic, kind), kind
    for line in sys.stdin:
        number, fields = json.loads(line)
        publisher, kind = publishers[number]
        publisher.publish(ParseDict(fields, kind()))
    os._exit(0)  # gz-transport's threads may call into an interpreter that is shutting down


if __name__ == "__main__":
    main()
