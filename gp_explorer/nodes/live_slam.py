"""The SLAM on a running robot: fixes put in order, and refinement beside the filter."""

import math
import time
from collections import deque
from concurrent.futures import Future
from typing import NamedTuple

import numpy as np

from gp_explorer.arrays import Array
from gp_explorer.geometry import between, pose_difference
from gp_explorer.nodes.refiner import Refiner
from gp_explorer.sensors.stream import Sample
from gp_explorer.slam.estimator import Estimate, Slam
from gp_explorer.slam.refinement import Correction

_HISTORY = 1000  # samples that a late fix can still be matched with
_MAX_LEAD = 5.0  # s that a fix may wait for its odometry
_JUMP = (1.0, 0.5)  # m and rad; a localiser that moves further has started afresh


class Fix(NamedTuple):
    """Where the robot was."""

    time: float
    map_T_base: Array
    covariance: Array
    kind: str  # "fix", "initialpose", or "localizer" for the one that owns the map's frame


class View(NamedTuple):
    """All that another thread needs to place an odometry pose."""

    estimate: Estimate
    has_begun: bool  # until then the robot's first pose is the origin
    has_fix: bool


class LiveSlam:
    """One `Slam`, fed in the order of the stamps.

    Attributes:
        view: replaced whole, so that it can be read at any time.
        changes: rises whenever the map or the path may have changed.
    """

    def __init__(self, slam: Slam, refiner: Refiner) -> None:
        self.slam = slam
        self.view = View(slam.estimate, False, False)
        self.changes = self.fixes = self.unmatched_fixes = 0
        self.step_time = 0.0  # s, of the last keyframe
        self.failure = ""  # of the last refinement
        self._refiner = refiner
        self._job: Future[Correction | str] | None = None
        self._history: deque[Sample] = deque(maxlen=_HISTORY)
        self._waiting: deque[Fix] = deque(maxlen=_HISTORY)

    @property
    def newest(self) -> Sample | None:
        """The last sample taken."""
        return self._history[-1] if self._history else None

    def add_fix(self, fix: Fix) -> None:
        """Take a fix as soon as the samples have reached its time."""
        if self.newest and fix.time > self.newest.time + _MAX_LEAD:
            self.unmatched_fixes += 1
        else:
            self._waiting.append(fix)

    def continuing(self, earlier: "LiveSlam", keep_pose: bool) -> "LiveSlam":
        """Begin where another left off, in a frame of our own or at its pose."""
        if sample := earlier.newest:
            estimate = earlier.view.estimate
            if keep_pose and estimate.state == "tracking":
                pose = estimate.pose_at(sample.odometry)
                self.add_fix(Fix(sample.time, pose, estimate.covariance, "initialpose"))
            self.feed([sample._replace(reading=None, after_gap=False)])
        return self

    def feed(self, samples: list[Sample]) -> None:
        """Filter the samples, and the fixes that fall among them."""
        slam = self.slam
        for sample in samples:
            if self.newest and sample.time < self.newest.time:  # a loop or a seek
                self._history.clear()
                self._waiting.clear()
            if sample.after_gap:
                slam.add_gap()
            started = time.perf_counter()
            if slam.update(sample.time, sample.odometry, sample.reading):
                self.step_time = time.perf_counter() - started
            self._history.append(sample)
            self._apply_fixes()
        self._apply_fixes()
        self._update_view()

    def refine(self) -> None:
        """Take in a finished refinement, and start the next when it is due."""
        if self._job and self._job.done():
            result, self._job = self._job.result(), None
            self.failure = result if isinstance(result, str) else ""
            self.slam.apply_refinement(None if isinstance(result, str) else result)
        if self._job is None and (job := self.slam.start_refinement()):
            self._job = self._refiner.submit(job)
        self._update_view()

    def _update_view(self) -> None:
        self.changes += self.slam.estimate is not self.view.estimate
        self.view = View(self.slam.estimate, bool(self._history), self.fixes > 0)

    def _apply_fixes(self) -> None:
        while self._waiting and self.newest and self._waiting[0].time <= self.newest.time:
            fix = self._waiting.popleft()
            odometry = self.newest.odometry if fix.kind == "initialpose" else self._odometry_at(fix)
            if odometry is None:
                self.unmatched_fixes += 1
                continue
            moved = between(self.slam.estimate.pose_at(odometry), fix.map_T_base)
            jumped = math.hypot(*moved[:2]) > _JUMP[0] or abs(moved[2]) > _JUMP[1]
            if fix.kind == "initialpose" or (fix.kind == "localizer" and self.fixes and jumped):
                self.slam.set_pose(odometry, fix.map_T_base, fix.covariance)
            else:
                self.slam.add_fix(odometry, fix.map_T_base, fix.covariance)
                self.fixes += 1

    def _odometry_at(self, fix: Fix) -> Array | None:
        later = self._history[-1]
        for sample in reversed(self._history):
            if sample.time <= fix.time:
                share = (fix.time - sample.time) / max(later.time - sample.time, 1e-9)
                step = pose_difference(later.odometry, sample.odometry)
                return sample.odometry + np.clip(share, 0, 1) * step
            later = sample
        return None
