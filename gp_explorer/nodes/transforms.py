"""The little of TF that the nodes need, straight from its two topics.

There is no history of transforms, so a clock that jumps back leaves nothing stale behind.
"""

from collections import deque
from typing import Any

import numpy as np
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.serialization import deserialize_message
from scipy.spatial.transform import Rotation

from gp_explorer.arrays import Array
from gp_explorer.nodes.base import BaseNode
from gp_explorer.nodes.messages import to_stamp, yaw
from gp_explorer.nodes.topics import Inbox, best_effort

try:
    from geometry_msgs.msg import TransformStamped
    from tf2_msgs.msg import TFMessage
except ImportError:
    TFMessage = None

HAS_TF = TFMessage is not None
_DEPTH = 100


class Mounts:
    """The robot's fixed frames, from /tf_static."""

    def __init__(self, node: BaseNode) -> None:
        self._parents: dict[str, tuple[str, Array]] = {}
        if HAS_TF:
            latched = QoSProfile(depth=_DEPTH, durability=DurabilityPolicy.TRANSIENT_LOCAL)
            node.create_subscription(TFMessage, "/tf_static", self._take, latched)
        else:
            node.say_once("tf2_msgs is not installed: going on without TF")

    def find(self, base: str, sensor: str) -> Array | None:
        """`base_T_sensor` (4, 4), or None if no fixed chain links the two."""
        (root, root_T_base), (other_root, root_T_sensor) = self._climb(base), self._climb(sensor)
        return np.linalg.solve(root_T_base, root_T_sensor) if root == other_root else None

    def _climb(self, frame: str) -> tuple[str, Array]:
        frame, matrix, seen = frame.lstrip("/"), np.eye(4), set()
        while frame in self._parents and frame not in seen:
            seen.add(frame)
            frame, parent_T_frame = self._parents[frame]
            matrix = parent_T_frame @ matrix
        return frame, matrix

    def _take(self, message: Any) -> None:
        for link in message.transforms:
            t, q = link.transform.translation, link.transform.rotation
            numbers = np.array([t.x, t.y, t.z, q.x, q.y, q.z, q.w])
            if np.isfinite(numbers).all() and numbers[3:].any():
                matrix = np.eye(4)
                matrix[:3, 3] = numbers[:3]
                matrix[:3, :3] = Rotation.from_quat(numbers[3:]).as_matrix()
                parent = link.header.frame_id.lstrip("/")
                self._parents[link.child_frame_id.lstrip("/")] = parent, matrix


class PlanarLink:
    """One moving transform on /tf, which this node may send, hear from another, or both."""

    def __init__(self, node: BaseNode, send: bool, listen: bool) -> None:
        self._publisher = self._inbox = None
        self._own: deque[tuple[int, int, float]] = deque(maxlen=4 * _DEPTH)
        if HAS_TF and send:
            self._publisher = node.create_publisher(TFMessage, "/tf", _DEPTH)
            self._message = TFMessage(transforms=[TransformStamped()])
        if HAS_TF and listen:
            self._inbox = Inbox(node, TFMessage, "/tf", best_effort(_DEPTH), raw=True)

    def send(self, time: float, parent: str, child: str, pose: Array) -> None:
        """Broadcast `parent_T_child`."""
        if self._publisher is None:
            return
        link = self._message.transforms[0]
        link.header.stamp, link.header.frame_id, link.child_frame_id = to_stamp(time), parent, child
        translation, rotation = link.transform.translation, link.transform.rotation
        translation.x, translation.y = float(pose[0]), float(pose[1])
        rotation.z, rotation.w = float(np.sin(pose[2] / 2)), float(np.cos(pose[2] / 2))
        self._own.append(_identity(link))
        self._publisher.publish(self._message)

    def hear(self, parent: str, child: str) -> Array | None:
        """The newest `parent_T_child` that somebody else has sent since the last call."""
        heard, name = None, parent.encode() + b"\0"
        for data in self._inbox.take() if self._inbox else ():
            if name not in data:  # most of /tf is wheels and joints, and not worth decoding
                continue
            for link in deserialize_message(data, TFMessage).transforms:
                frames = link.header.frame_id.lstrip("/"), link.child_frame_id.lstrip("/")
                if frames == (parent, child) and _identity(link) not in self._own:
                    translation = link.transform.translation
                    pose = np.array([translation.x, translation.y, yaw(link.transform.rotation)])
                    heard = pose if np.isfinite(pose).all() else heard
        return heard


def _identity(link: Any) -> tuple[int, int, float]:
    return link.header.stamp.sec, link.header.stamp.nanosec, link.transform.translation.x
