"""Whether the readings answer to the robot's motion as a field does."""

import cmath
import math
from collections import deque

import numpy as np

from gp_explorer.sensors.odometry import Pose
from gp_explorer.sensors.validation import Vector

_ARC = 0.5  # rad of turn between two marks
_MAX_ARC_TRAVEL = 1.0  # m: further apart, the field itself differs too much
_MIN_ARCS, _MAX_ARCS = 8, 60
_FROZEN_DISTANCE, _FROZEN_TURN = 0.5, 0.5  # m, rad of motion without any change


class MotionCheck:
    """Notices a frozen sensor, mirrored axes and overwhelming hard iron.

    While the robot turns left, the horizontal reading m runs clockwise round a circle:
    m = offset + field exp(-i heading). Two successive chords give the sense of that run whatever
    the offset, and one chord gives the circle's centre and radius.
    """

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self.frozen = False
        self._changed: tuple[Vector, Pose] | None = None
        self._mark: tuple[complex, Pose] | None = None
        self._chord: tuple[complex, float] | None = None  # and its turn
        self._senses: deque[bool] = deque(maxlen=_MAX_ARCS)  # true where mirrored
        self._circles: deque[tuple[complex, float]] = deque(maxlen=_MAX_ARCS)

    def __call__(self, pose: Pose, reading: Vector) -> bool:
        """Take in a sample; false if its reading is stuck."""
        if self._changed is not None and reading == self._changed[0]:
            distance, turn = pose.separation(self._changed[1])
            self.frozen = self.frozen or distance > _FROZEN_DISTANCE or turn > _FROZEN_TURN
            return not self.frozen
        self._changed, self.frozen = (reading, pose), False
        if self._mark is None or abs(pose.position - self._mark[1].position) > _MAX_ARC_TRAVEL:
            self._mark, self._chord = (complex(*reading[:2]), pose), None
        elif abs(turn := math.remainder(pose.heading - self._mark[1].heading, math.tau)) > _ARC:
            horizontal = complex(*reading[:2])
            self._add_arc(self._mark[0], horizontal, turn)
            self._mark = horizontal, pose
        return True

    def _add_arc(self, start: complex, end: complex, turn: float) -> None:
        chord = end - start
        if self._chord is not None and self._chord[1] * turn > 0:
            self._senses.append((chord * self._chord[0].conjugate()).imag * turn > 0)
        self._chord = chord, turn
        field = chord / (cmath.rect(1.0, -turn) - 1)
        self._circles.append((start - field, abs(field)))

    @property
    def mirrored(self) -> bool:
        """Whether the field turns with the robot, by four deviations more than chance."""
        votes = len(self._senses)
        excess = 2 * sum(self._senses) - votes
        return votes >= _MIN_ARCS and excess >= min(4 * math.sqrt(votes), max(votes, 12))

    def problems(self) -> list[str]:
        if self.frozen:
            return ["the reading stays the same while the robot moves: the sensor is dead"]
        if self.mirrored:
            return [
                "the field turns the wrong way as the robot turns, so the axes have the wrong "
                f"handedness or z points down: set {self._prefix}axes (x,-y,-z for a sensor "
                "upside down, y,x,-z for north-east-down, x,-y,z for a mirrored one)"
            ]
        if len(self._circles) < _MIN_ARCS:
            return []
        centres, radii = map(np.array, zip(*self._circles, strict=True))
        offset = math.hypot(np.median(centres.real), np.median(centres.imag))
        if offset <= np.median(radii):
            return []
        return [
            f"the field fails to turn with the robot: hard iron of about {offset:.0f} µT outweighs "
            f"the horizontal field of {np.median(radii):.0f} µT; calibrate the sensor"
        ]
