"""Readings, odometry and the sensor's mount from a bag."""

import itertools
import math
from array import array
from collections.abc import Iterator
from typing import Any

import numpy as np

from gp_explorer.arrays import Array
from gp_explorer.errors import GpExplorerError
from gp_explorer.io.bag_files import Bag
from gp_explorer.io.conventions import settle_unit
from gp_explorer.io.csv_log import MAX_ROWS
from gp_explorer.sensors.settings import StreamSettings
from gp_explorer.sensors.stream import SensorStream

MAGNETIC_FIELD = "sensor_msgs/msg/MagneticField"
ODOMETRY = "nav_msgs/msg/Odometry"
TRANSFORMS = "tf2_msgs/msg/TFMessage"
RAW_SUFFIX = "_raw"  # of the driver's uncalibrated topic
_TRUTH = "ground_truth"  # the simulators' true pose, which no estimate may see
_PREVIEW = 500  # messages of a topic that frames and units are told from


def magnetic_topic(bag: Bag, settings: StreamSettings, uncalibrated: bool = False) -> str:
    """The one topic of readings. Of the driver's two, the one that is asked for."""
    topics = _of_type(bag, MAGNETIC_FIELD)
    if not settings.magnetic_topic:
        twins = [topic for topic in topics if topic + RAW_SUFFIX in topics]
        unwanted = twins if uncalibrated else [topic + RAW_SUFFIX for topic in twins]
        topics = [topic for topic in topics if topic not in unwanted]
    return _choose(bag, topics, settings.magnetic_topic, "magnetic_topic", MAGNETIC_FIELD)


def raw_field(message: Any) -> tuple[float, float, float]:
    field = message.magnetic_field
    return field.x, field.y, field.z


def feed_bag(
    bag: Bag,
    settings: StreamSettings,
    frames: tuple[str, str],
    numbers: "array[float]",
    notes: list[str],
) -> tuple[SensorStream, Array | None]:
    """Append the bag's rows to `numbers`. Returns the stream, and the lever arm if TF gives it."""
    calibrates = bool(settings.calibration_file)
    readings, poses = magnetic_topic(bag, settings, calibrates), odometry_topic(bag, settings)
    first = _preview(bag, readings)
    settings = settle_unit(settings, np.array([*map(raw_field, first)]), "tesla", notes)
    stream = SensorStream(settings)
    tree = _frame_tree(bag, poses)
    from_tf = bag.topics[poses] == TRANSFORMS
    if from_tf:
        base = _base_frame(_preview(bag, poses), *frames)
        notes.append(f"the odometry is taken from {poses}, {tree[base][0]} to {base}")
    else:
        base = _frame(_preview(bag, poses)[0].child_frame_id) or frames[1]
    sensor = _frame(first[0].header.frame_id)
    mount = _lookup(tree, base, sensor) if sensor != base else None
    if mount is not None:
        stream.set_mount(mount[:3, :3])
    elif sensor != base and not settings.mount_rpy:
        notes.append(
            f"the bag has no transform from {base} to {sensor or 'the sensor'}, "
            "so the sensor is taken to be aligned with the robot"
        )

    for topic, message in bag.messages((readings, poses)):
        if topic == readings:
            stream.add_reading(_time(message), [1e6 * value for value in raw_field(message)])
        elif not from_tf:
            pose = message.pose.pose
            stream.add_odometry(_time(message), _planar(pose.position, pose.orientation))
        else:
            for each in message.transforms:
                if _frame(each.child_frame_id) == base:
                    pose = _planar(each.transform.translation, each.transform.rotation)
                    stream.add_odometry(_time(each), pose)
        for row in stream.pop_rows():
            numbers.extend(row)
    return stream, None if mount is None else mount[:2, 3]


def _of_type(bag: Bag, kind: str) -> list[str]:
    return sorted(topic for topic, its_kind in bag.topics.items() if its_kind == kind)


def _choose(bag: Bag, candidates: list[str], wanted: str, setting: str, kind: str) -> str:
    matches = [topic for topic in candidates if wanted.strip("/") in ("", topic.strip("/"))]
    if len(matches) == 1:
        if bag.counts[matches[0]] > MAX_ROWS:
            raise GpExplorerError(f"{matches[0]} may have at most {MAX_ROWS:,} messages")
        return matches[0]
    if not candidates:
        held = ", ".join(sorted(bag.topics)) or "no whole message"
        raise GpExplorerError(f"the bag has no {kind} messages; it holds {held}")
    cause = f"no {kind} topic {wanted}" if wanted else f"several {kind} topics"
    raise GpExplorerError(
        f"the bag has {cause}; set input.{setting} to one of {', '.join(candidates)}"
    )


def odometry_topic(bag: Bag, settings: StreamSettings) -> str:
    """The one Odometry topic or, without any, the moving transforms."""
    topics = _of_type(bag, ODOMETRY)
    moving = [topic for topic in _of_type(bag, TRANSFORMS) if not topic.endswith("_static")]
    if settings.odometry_topic:
        topics += moving
    else:
        topics = [topic for topic in topics if _TRUTH not in topic] or moving
    return _choose(bag, topics, settings.odometry_topic, "odometry_topic", ODOMETRY)


def _preview(bag: Bag, topic: str) -> list[Any]:
    messages = [message for _, message in itertools.islice(bag.messages([topic]), _PREVIEW)]
    if not messages:
        raise GpExplorerError(f"the messages on {topic} are damaged")
    return messages


def _frame(name: str) -> str:
    return name.lstrip("/")


def _time(message: Any) -> float:
    stamp = message.header.stamp
    return stamp.sec + stamp.nanosec / 1e9


def _planar(position: Any, q: Any) -> tuple[float, float, float]:
    """The heading is NaN for the all-zero quaternion of a driver that is still starting."""
    sine, cosine = 2 * (q.w * q.z + q.x * q.y), q.w * q.w + q.x * q.x - q.y * q.y - q.z * q.z
    return position.x, position.y, math.atan2(sine, cosine) if sine or cosine else math.nan


Tree = dict[str, tuple[str, Any]]  # by frame: its parent, and its transform in the parent


def _transforms(messages: list[Any]) -> Iterator[tuple[str, tuple[str, Any]]]:
    for each in (transform for message in messages for transform in message.transforms):
        yield _frame(each.child_frame_id), (_frame(each.header.frame_id), each.transform)


def _frame_tree(bag: Bag, poses: str) -> Tree:
    """The static transforms, and the start of /tf, where ROS 1 robots keep their mounts."""
    topics = sorted(_of_type(bag, TRANSFORMS), key=lambda topic: topic == poses)
    return {frame: link for topic in topics for frame, link in _transforms(_preview(bag, topic))}


def _base_frame(messages: list[Any], odom_frame: str, base_frame: str) -> str:
    """The frame that TF moves within the odometry's frame, which may have a robot's prefix."""
    parents = {frame: parent for frame, (parent, _) in _transforms(messages)}
    bases = [f for f, parent in parents.items() if f"/{parent}".endswith(f"/{odom_frame}")]
    if base_frame in bases or len(bases) == 1:
        return base_frame if base_frame in bases else bases[0]
    links = ", ".join(f"{parent} to {frame}" for frame, parent in sorted(parents.items()))
    raise GpExplorerError(
        f"the bag has no {ODOMETRY} topic, and its TF has no single transform from {odom_frame}; "
        f"set the odometry's and the base's frame to one of: {links}"
    )


def _lookup(tree: Tree, base: str, sensor: str) -> Array | None:
    """base_T_sensor (4, 4), if TF connects the two."""
    from scipy.spatial.transform import Rotation  # slow to import, and needed only here

    def to_root(frame: str) -> tuple[str, Array]:
        pose = np.eye(4)
        for _ in tree:  # bounded, in case the tree has a loop
            if frame not in tree:
                break
            frame, transform = tree[frame]
            q, shift, link = transform.rotation, transform.translation, np.eye(4)
            if not math.hypot(q.x, q.y, q.z, q.w) > 0:
                raise GpExplorerError(f"a transform from {frame} has no valid rotation")
            link[:3, :3] = Rotation.from_quat([q.x, q.y, q.z, q.w]).as_matrix()
            link[:3, 3] = shift.x, shift.y, shift.z
            pose = link @ pose
        return frame, pose

    (base_root, root_T_base), (sensor_root, root_T_sensor) = to_root(base), to_root(sensor)
    return np.linalg.solve(root_T_base, root_T_sensor) if base_root == sensor_root else None
