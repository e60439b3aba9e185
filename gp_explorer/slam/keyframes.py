"""Keyframes: the average of the samples over a short stretch of motion."""

import math
from dataclasses import dataclass

import numpy as np

from gp_explorer.arrays import Array
from gp_explorer.geometry import between, compose, rotate

TURN_RADIUS = 0.15  # m of odometer for each radian turned
_FASTEST_TWIST = np.array([2.0, 2.0, 2.0])  # m/s and rad/s; bursts of stamps imply far more
_MOST_SAMPLES = 2000


@dataclass(frozen=True)
class Keyframe:
    """The mean time, odometer, pose, twist and reading of its samples."""

    time: float
    odometer: float
    odometry: Array  # (3,), odom_T_base
    twist: Array  # (3,), in the robot's axes
    reading: Array | None  # (3,), µT; None during a dropout


class KeyframeGate:
    """Collects samples until the robot has moved or turned far enough.

    Each sample weighs as much as the motion that led to it. So a parked robot adds nothing,
    however long it waits and whoever walks past.
    """

    def __init__(self, distance: float, turn: float) -> None:
        self._distance, self._turn = distance, turn
        self.odometer = 0.0
        self._last: tuple[float, float, float, float] | None = None  # time, x, y, heading
        self._samples: list[tuple[float, ...]] = []

    def add(self, time: float, odometry: Array, reading: Array | None) -> Keyframe | None:
        """Take one sample. Returns the keyframe of the samples before it, once they are enough."""
        x, y, heading = odometry.tolist()
        last_time, *last_pose = self._last or (time, x, y, heading)
        shift, turn = _separation((x, y, heading), last_pose)
        motion = shift + TURN_RADIUS * turn
        if self._last is not None and motion == 0:
            # A stamp that repeats the pose only briefly belongs to slow odometry, not to a stop.
            if time - last_time > 0.5:
                self._last = (time - 0.5, x, y, heading)
            return None
        self._last = (time, x, y, heading)
        self.odometer += motion
        keyframe = None
        if self._samples:
            distance, turn = _separation((x, y, heading), self._samples[0][:3])
            if distance >= self._distance or turn >= self._turn:
                keyframe = self.flush()
            elif len(self._samples) >= _MOST_SAMPLES:  # odometry that trembles while parked
                del self._samples[1 : _MOST_SAMPLES // 2]
        weight = min(max(motion, 1e-9), self._distance)
        field = (math.nan,) * 3 if reading is None else reading.tolist()
        self._samples.append(
            (x, y, heading, time, self.odometer, *field, weight, last_time, *last_pose)
        )
        return keyframe

    def flush(self) -> Keyframe | None:
        """The keyframe of the samples so far, if there are any."""
        if not self._samples:
            return None
        samples, self._samples = np.array(self._samples), []
        duration = max(samples[-1, 3] - samples[0, 9], 1e-3)
        motion = between(samples[0, 10:], samples[-1, :3])
        twist = np.clip(rotate(motion, -motion[2] / 2) / duration, -_FASTEST_TWIST, _FASTEST_TWIST)
        valid = np.isfinite(samples[:, 5:8]).all(axis=1)
        if valid.any():
            samples = samples[valid]
        origin = samples[0, :3].copy()
        samples[:, :3] = between(origin, samples[:, :3])
        mean = samples[:, 8] @ samples[:, :8] / samples[:, 8].sum()
        reading = mean[5:8] if valid.any() else None
        return Keyframe(mean[3], mean[4], compose(origin, mean[:3]), twist, reading)


def _separation(
    pose: "tuple[float, ...] | list[float]", other: "tuple[float, ...] | list[float]"
) -> tuple[float, float]:
    distance = math.hypot(pose[0] - other[0], pose[1] - other[1])
    return distance, abs(math.remainder(pose[2] - other[2], math.tau))
