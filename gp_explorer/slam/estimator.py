"""The SLAM as the node, the commands and the simulator use it."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from gp_explorer.arrays import Array
from gp_explorer.errors import GpExplorerError
from gp_explorer.field.map import FieldMap
from gp_explorer.geometry import between, compose, inverse, rotate, to_complex
from gp_explorer.slam import calibration as cal
from gp_explorer.slam.belief import Belief, belief_of
from gp_explorer.slam.calibration import calibration_prior
from gp_explorer.slam.estimate import Estimate, poses_between
from gp_explorer.slam.keyframes import Keyframe, KeyframeGate
from gp_explorer.slam.motion_model import step_deviation
from gp_explorer.slam.neighbours import ANCHOR_SPACING
from gp_explorer.slam.offset_steps import OffsetSteps
from gp_explorer.slam.particle_filter import ParticleFilter
from gp_explorer.slam.refinement import Correction, Job, refine
from gp_explorer.slam.saved_map import SavedMap
from gp_explorer.slam.settings import SlamSettings
from gp_explorer.slam.track import DRAWS, UNKNOWN_STEP, Table, Track

_GAP_DEVIATION = np.array([0.1, 0.1, 0.1])  # of the motion lost in a gap, m and rad
_FULL_GROWTH = 1.4  # of the path between full refinements, which keeps their total cost linear
_LOCALIZATION_MEMORY = 512  # keyframes
_RUN_SEPARATION = 1000.0  # m of odometer, so that two runs share no track error
_LATER_SLACK = 0.05  # another day's readings disagree more than the mapping run's own did


class Slam:
    """Maps from odometry and readings. With a saved map, it first finds the robot in that."""

    def __init__(
        self, settings: SlamSettings, rng: np.random.Generator, saved_map: SavedMap | None = None
    ) -> None:
        if saved_map is not None and not saved_map.anchors.any():
            saved_map = None
        if settings.mode == "localization" and saved_map is None:
            raise GpExplorerError("localization needs a saved map that holds readings")
        self._settings, self._rng = settings, rng
        self._gate = KeyframeGate(settings.update_min_d, settings.update_min_a)
        self._offset_steps = OffsetSteps()
        saved_calibration = saved_map.calibration if saved_map else None
        centre, deviation = calibration_prior(settings, saved_calibration)
        errors = deviation[:, None] * rng.standard_normal((cal.SIZE, DRAWS))
        self._track = Track(
            settings.field.hyperparameters(), centre.copy(), errors, centre, deviation
        )
        if saved_map is not None:
            self._track.hyperparameters = saved_map.hyperparameters.with_slack(_LATER_SLACK)
            self._track.keyframe_table = Table(saved_map.rows())
            self._track.frozen = len(saved_map.path)
            self._gate.odometer = float(saved_map.odometer.max()) + _RUN_SEPARATION
        self._filter: ParticleFilter | None = None
        self._last_anchor: Array | None = None  # its odometry
        self._in_gap = self._job_is_out = self._was_found = False
        self._refined = self._track.frozen  # rows that the last refinement saw
        self._until_full = 0  # keyframes
        self._generation = self._revision = 0
        waiting = saved_map is not None or settings.known_poses
        covariance = np.diag(UNKNOWN_STEP**2 if waiting else np.zeros(3))
        state = "searching" if waiting else "tracking"
        self.estimate = Estimate(np.zeros(3), np.zeros(3), covariance, state)

    @property
    def odometer(self) -> float:
        """Grows with every motion. `trajectory` looks poses up by it."""
        return self._gate.odometer

    def update(self, time: float, odom_T_base: Array, reading: Array | None) -> bool:
        """Take a continuous odometry pose and the reading (µT) taken there.

        Returns whether the sample completed a keyframe, and so changed `estimate`.
        """
        if self._filter is None:
            if self._settings.known_poses and not self._track.frozen:
                return False
            self._begin(odom_T_base)
        if self.estimate.state != "tracking":  # the robot may be in somebody's hands
            self._offset_steps.interrupt()
        if reading is not None:
            reading = self._offset_steps.steady(self.odometer, odom_T_base, reading)
        keyframe = self._gate.add(time, odom_T_base, reading)
        if keyframe is not None:
            self._add(keyframe)
        return keyframe is not None

    def add_gap(self) -> None:
        """Motion was lost before the next sample: probably little, but possibly any."""
        if self._filter is not None:
            self._flush()
            self._in_gap = True
            self._offset_steps.interrupt()

    def add_fix(self, odom_T_base: Array, map_T_base: Array, covariance: Array) -> None:
        """Take an absolute fix. Without a saved map, fixes define the map's frame."""
        covariance = covariance + 1e-6 * np.eye(3)
        particles = self._filter or self._begin(odom_T_base)
        track = self._track
        if track.first_unplaced() is not None:
            self.set_pose(odom_T_base, map_T_base, covariance)
            return
        newest, is_first = len(track.rows) - 1, not (len(track.fixes) or track.frozen)
        if len(track.fixes) and track.fixes["row"][-1] == newest:
            return  # fixes that close together share their error
        offset = between(track.rows["odometry"][newest], odom_T_base)
        track.fix_table.append()
        track.fixes[-1] = (newest, offset, map_T_base, covariance)
        if is_first:
            track.prior_deviation[cal.DISTANCE_SCALE] = cal.DISTANCE_SCALE_DEVIATION
            self._place(0, odom_T_base, map_T_base, covariance)
            track.detach(0)
        else:
            particles.pull(offset, map_T_base, covariance)
            self._publish()

    def set_pose(self, odom_T_base: Array, map_T_base: Array, covariance: Array) -> None:
        """Take the user's word for where the robot is."""
        if self._filter is None:
            self._begin(odom_T_base)
        self._flush()
        self._offset_steps.interrupt()
        self._offset_steps.retract(self.odometer)
        track = self._track
        start = track.first_unplaced()
        if start is None:
            start = len(track.rows) - 1
            if start > track.frozen:
                self._add(Keyframe(self._gate.clock, self.odometer, odom_T_base, np.zeros(3), None))
                start += 1
        self._place(start, odom_T_base, map_T_base, covariance)
        track.gap = start if start else None

    def start_refinement(self) -> Job | None:
        """A job for `refine`, if one is due and none is out."""
        job = self._due_job()
        return job and replace(job, track=job.track.copy())

    def apply_refinement(self, correction: Correction | None) -> None:
        """Take in a job's result, and filter again the keyframes that have come since.

        None gives up a job that failed.
        """
        self._job_is_out = False
        if correction is None or correction.generation != self._generation:
            return
        track, refined = self._track, correction.track
        self._refined = stop = correction.start + len(refined.rows)
        track.rows[correction.start : stop] = refined.rows
        track.rows["placed"][stop:] = refined.rows["placed"][-1]
        track.calibration, track.calibration_errors = (
            refined.calibration,
            refined.calibration_errors,
        )
        track.hyperparameters, track.closure = refined.hyperparameters, refined.closure
        track.confirmed = refined.confirmed
        if track.gap is None or track.gap < stop:
            track.gap = refined.gap
        self._revision += correction.reshaped
        surplus = stop - track.frozen - _LOCALIZATION_MEMORY
        if self._settings.mode == "localization" and surplus > 0:
            surplus += _LOCALIZATION_MEMORY // 4
            track.forget(surplus)
            self._refined -= surplus
        self._restart_filter(self._refined - 1)

    def refine_if_due(self) -> None:
        """Refine here and now. It happens at fixed keyframe counts, so results repeat."""
        job = self._due_job()
        if job is not None:
            self.apply_refinement(refine(job))

    def finish(self) -> None:
        """Refine the whole path once more, to convergence."""
        if self._filter is not None:
            self._flush()
            self._generation += 1
            self.apply_refinement(refine(self._job(full=True, last=True)))

    def particles(self) -> tuple[Array, Array]:
        """The particles' newest poses (q, 3) and their weights."""
        if self._filter is None:
            return np.empty((0, 3)), np.empty(0)
        return self._filter.poses, self._filter.weights

    def path(self) -> Array:
        """This run's keyframe poses (n, 3) in the map."""
        rows = self._track.rows[self._track.frozen :]
        return rows["pose"][rows["placed"]]

    def trajectory(self, odometer: Array, odometry: Array) -> Array:
        """The best poses (n, 3) for samples with these odometer values and odometry poses."""
        rows = self._track.rows[self._track.frozen :]
        if not len(rows):
            return self.estimate.pose_at(odometry)
        return poses_between(rows, odometer, odometry)

    def saved_map(self) -> SavedMap:
        """The map as it stands."""
        return SavedMap.from_track(self._track, self._mapped_rows())

    def field_map(self) -> FieldMap:
        """The field as it stands."""
        return self.saved_map().field_map()

    def belief(self) -> Belief:
        """What the explorer plans from."""
        estimate = self.estimate
        return belief_of(
            self._track,
            self._mapped_rows(),
            self._filter,
            estimate.pose,
            estimate.covariance,
            self._revision,
        )

    def summary(self) -> dict[str, Any]:
        """Figures for a report or for diagnostics."""
        track = self._track
        return {
            "state": self.estimate.state,
            "keyframes": len(track.rows) - track.frozen,
            "effective_sample_size": self._filter.effective_sample_size if self._filter else 0.0,
            "calibration": {name: track.calibration[at].tolist() for name, at in cal.NAMES.items()},
            "hyperparameters": track.hyperparameters.describe(),
        }

    def _mapped_rows(self) -> Array:
        rows = self._track.rows
        if self._settings.mode == "localization":
            rows = rows[: self._track.frozen]
        return np.flatnonzero(rows["valid"] & rows["placed"])

    def _begin(self, odom_T_base: Array) -> ParticleFilter:
        """The first row has no reading. In a new map it is the origin."""
        track, row = self._track, self._track.append()
        row["odometer"], row["odometry"] = self.odometer, odom_T_base
        row["placed"] = not track.frozen
        row["step_deviation"] = UNKNOWN_STEP if track.frozen else 1e-3
        return self._restart_filter(track.frozen)

    def _flush(self) -> None:
        keyframe = self._gate.flush()
        if keyframe is not None:
            self._add(keyframe)

    def _add(self, keyframe: Keyframe) -> None:
        assert self._filter is not None
        track, row = self._track, self._track.append()
        previous = track.rows[-2]
        row["clock"], row["odometer"] = keyframe.clock, keyframe.odometer
        row["odometry"], row["twist"] = keyframe.odometry, keyframe.twist
        row["step"] = between(previous["odometry"], keyframe.odometry)
        row["duration"] = keyframe.clock - previous["clock"]
        row["step_deviation"] = step_deviation(
            row["step"], float(row["duration"]), self._settings.odometry
        )
        row["placed"], row["raw"] = previous["placed"], True
        if self._in_gap:
            row["step_deviation"] += _GAP_DEVIATION
            track.gap, self._in_gap = len(track.rows) - 1, False
        if keyframe.reading is not None:
            row["reading"], row["valid"] = keyframe.reading, True
            if self._last_anchor is None:
                self._orient(keyframe.reading)
            if (
                self._last_anchor is None
                or math.dist(keyframe.odometry[:2], self._last_anchor[:2]) >= ANCHOR_SPACING
            ):
                row["anchor"], self._last_anchor = True, keyframe.odometry
        self._until_full -= 1
        self._filter.step()
        self._publish()

    def _orient(self, reading: Array) -> None:
        """The first reading gives a new map its mean, or an unplaced robot its rough heading."""
        track, newest = self._track, len(self._track.rows) - 2
        heading = track.rows["pose"][newest, 2]
        field = rotate(reading - track.calibration[cal.HARD_IRON], heading)
        if not track.frozen:
            track.calibration[cal.MEAN_FIELD] = track.prior_centre[cal.MEAN_FIELD] = field
        elif not track.rows["placed"][newest]:
            turn = np.angle(
                to_complex(track.calibration[cal.MEAN_FIELD]) * to_complex(field).conj()
            )
            track.move_rigidly(track.frozen, np.array([0, 0, turn]))
            track.detach(track.frozen)
        self._generation += 1

    def _place(self, start: int, odom_T_base: Array, map_T_base: Array, covariance: Array) -> None:
        """Move the rows from `start` on so that the robot is at the given pose."""
        track, believed = self._track, self.estimate.pose_at(odom_T_base)
        deviation = np.clip(np.sqrt(np.diag(covariance)), 0.01, UNKNOWN_STEP)
        if deviation[2] >= UNKNOWN_STEP[2]:
            map_T_base = np.append(map_T_base[:2], believed[2])
        track.move_rigidly(start, compose(map_T_base, inverse(believed)))
        track.detach(start, deviation)
        track.rows["placed"][start:] = True
        track.shake(start, deviation[:, None] * self._rng.standard_normal((3, DRAWS)))
        self._generation += 1
        self._revision += 1
        self._until_full = 0
        self._restart_filter(len(track.rows) - 1)

    def _restart_filter(self, newest: int) -> ParticleFilter:
        self._filter = ParticleFilter(self._track, newest, self._settings, self._rng)
        while self._filter.newest < len(self._track.rows) - 1:
            self._filter.step()
        self._publish()
        return self._filter

    def _publish(self) -> None:
        assert self._filter is not None
        newest = self._track.rows[-1]
        pose, covariance = self._filter.estimate()
        self._was_found |= bool(newest["placed"])
        state = "tracking" if newest["placed"] else "lost" if self._was_found else "searching"
        if not newest["placed"]:
            covariance = np.diag(UNKNOWN_STEP**2)
            self._offset_steps.retract(self.odometer)
        self.estimate = Estimate(
            compose(pose, inverse(newest["odometry"])), pose, covariance, state
        )

    def _due_job(self) -> Job | None:
        new = len(self._track.rows) - self._refined
        interval = self._settings.refinement.interval
        if self.estimate.state != "tracking":
            interval //= 2
        if self._job_is_out or new < interval:
            return None
        return self._job(full=self._until_full <= 0)

    def _job(self, full: bool, last: bool = False) -> Job:
        assert self._filter is not None
        self._filter.settle()
        self._job_is_out = True
        if full:
            self._until_full = int(
                (_FULL_GROWTH - 1) * (len(self._track.rows) - self._track.frozen)
            )
        seed = int(self._rng.integers(2**63))
        return Job(self._track, self._settings, seed, self._refined, full, last, self._generation)
