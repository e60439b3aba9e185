"""A Rao-Blackwellised particle filter, batched over particles.

A particle is a path, its odometry errors, and a Gaussian over the hard-iron offset and the mean
field. Its map is implicit: the readings, placed along its own path. A path is held as deviations
from the track over a recent window; before that window all particles share the track itself.
"""

import numpy as np

from gp_explorer.arrays import Array
from gp_explorer.field.likelihood import DEGREES_OF_FREEDOM, innovation, surprise
from gp_explorer.geometry import (
    compose,
    from_complex,
    mean_pose,
    pose_difference,
    rotate,
    to_complex,
)
from gp_explorer.slam import calibration as cal
from gp_explorer.slam.motion_model import move
from gp_explorer.slam.neighbours import PREDECESSORS, REACH, link_limit, may_link
from gp_explorer.slam.settings import SlamSettings
from gp_explorer.slam.track import DRAWS, UNKNOWN_STEP, Track, carried_errors, relative_deviation

WINDOW = 48  # keyframes
_SEARCH_MARGIN = 2.0  # m that the robot may move before the nearby anchors are listed again
_COVARIANCE_MARGIN = 1.8  # few draws, and a linearised graph, both understate the covariance
_TEMPER = 0.7  # the model is never exact, so each reading counts a little less


class ParticleFilter:
    """Particles drawn about the track's estimate, as it stands at row `newest`."""

    def __init__(
        self, track: Track, newest: int, settings: SlamSettings, rng: np.random.Generator
    ) -> None:
        self._track, self.newest, self._settings, self._rng = track, newest, settings, rng
        count, rows = settings.particles, track.rows
        self._list_nearby(rows["pose"][newest])
        self._first = max(track.frozen, newest + 1 - WINDOW)
        detached = rows["step_deviation"][self._first : newest + 1, 0] >= UNKNOWN_STEP[0]
        self._first += int(np.flatnonzero(detached).max(initial=0))

        # The particles spread as the recent path does relative to the shared map around it.
        window = rows[self._first : newest + 1]
        self._reference = shared = rows[self._reference_row()].copy()
        errors = window["errors"] - carried_errors(shared["errors"], shared["pose"], window["pose"])
        mixture = rng.standard_normal((count, DRAWS)) / np.sqrt(DRAWS)
        mixture -= mixture.mean(axis=0)
        self._deviations = np.zeros((count, 2 * WINDOW + 1, 3))  # the last, zero, is the past's
        self._deviations[:, : len(window)] = np.tensordot(mixture, errors, (1, 2))
        self._motion = (track.calibration + mixture @ track.calibration_errors.T)[:, cal.MOTION]
        self.weights = np.full(count, 1 / count)

        # Corrections to the horizontal offset and mean field, as complex numbers.
        draws = track.calibration_errors.T
        pair = np.array([to_complex(draws[:, part]) for part in (cal.HARD_IRON, cal.MEAN_FIELD)])
        self._bias = np.zeros((count, 2), complex)
        self._bias_covariance = np.tile(pair @ pair.conj().T / (2 * DRAWS), (count, 1, 1))

    def step(self) -> None:
        """Take in the track's next row, and write the particles' mean pose to it."""
        if self.newest + 1 - self._first == 2 * WINDOW:
            self._share_oldest()
        if self.effective_sample_size < self._settings.resample_threshold * len(self.weights):
            self._resample()
        row = self._track.rows[self.newest + 1]
        noise = row["step_deviation"] * self._rng.standard_normal((len(self.weights), 3))
        poses = move(self.poses, row["step"], row["duration"], self._motion, noise)
        self.newest += 1
        row["pose"] = mean_pose(poses, self.weights)
        self._deviations[:, self.newest - self._first] = pose_difference(poses, row["pose"])
        self._spread_errors()
        if row["valid"]:
            self._reweight()

    @property
    def poses(self) -> Array:
        """Each particle's newest pose (q, 3)."""
        pose = self._track.rows["pose"][self.newest]
        return pose + self._deviations[:, self.newest - self._first]

    @property
    def effective_sample_size(self) -> float:
        """One over the sum of the squared weights."""
        return float(1 / (self.weights @ self.weights))

    def sample_deviations(self, rows: Array, count: int) -> Array:
        """For equally likely particles: deviations (count, w, 3) at those rows that they own."""
        deviations = self._own_deviations(rows[rows >= self._first])
        return deviations[self._systematic(min(count, len(self.weights)), 0.5)]

    def estimate(self) -> tuple[Array, Array]:
        """The mean pose, and its covariance in the map's frame."""
        poses = self.poses
        pose = self.weights @ poses
        covariance = (poses - pose).T * self.weights @ (poses - pose)
        errors = carried_errors(self._reference["errors"], self._reference["pose"], pose)
        return pose, _COVARIANCE_MARGIN * (covariance + errors @ errors.T / DRAWS)

    def settle(self) -> None:
        """Move the track onto the particles' mean path."""
        length = self.newest + 1 - self._first
        mean = np.tensordot(self.weights, self._deviations[:, :length], 1)
        self._track.rows["pose"][self._first : self.newest + 1] += mean
        self._deviations[:, :length] -= mean

    def pull(self, offset: Array, measured: Array, covariance: Array) -> None:
        """Take in a fix at an offset from the newest pose, by an ensemble Kalman update."""
        own = self.estimate()[1]
        gain = own @ np.linalg.inv(own + covariance)
        noise = self._rng.standard_normal((len(self.weights), 3)) @ np.linalg.cholesky(covariance).T
        errors = pose_difference(measured, compose(self.poses, offset))
        shifts = (errors + noise - self.weights @ noise) @ gain.T
        self._deviations[:, : self.newest + 1 - self._first] += shifts[:, None]

    def _spread_errors(self) -> None:
        """Until the graph has seen the newest row, its errors are those of dead reckoning."""
        before, row = self._track.rows[self.newest - 1 : self.newest + 1]
        noise = rotate(
            row["step_deviation"] * self._rng.standard_normal((DRAWS, 3)), row["pose"][2]
        )
        row["errors"] = carried_errors(before["errors"], before["pose"], row["pose"]) + noise.T

    def _reweight(self) -> None:
        track, rows = self._track, self._track.rows
        near, sets = self._neighbours()
        # Each particle sees the same readings, turned and shifted by its own deviations.
        seen, deviations = track.observe(near), self._own_deviations(near)
        deviations = deviations[np.arange(len(sets))[:, None], sets]
        turn = np.exp(1j * deviations[..., 2])
        sites = to_complex(seen.sites)[sets] + to_complex(deviations) + seen.arm[sets] * (turn - 1)
        values = from_complex(to_complex(seen.values)[sets] * turn, seen.values[sets, 2])
        result = innovation(
            track.hyperparameters,
            from_complex(sites),
            values - track.calibration[cal.MEAN_FIELD],
            rows["odometer"][near][sets],
        )

        # The horizontal error is linear in the bias, so a Kalman filter integrates the bias out.
        by_offset = (result.contrast * turn * (rows["raw"][near] * seen.facing)[sets]).sum(axis=1)
        by_bias = np.column_stack([by_offset, result.contrast.sum(axis=1)])
        horizontal = to_complex(result.error) - np.einsum("qi,qi->q", by_bias, self._bias)
        cross = np.einsum("qij,qj->qi", self._bias_covariance, by_bias.conj())
        widening = 1 + np.einsum("qi,qi->q", by_bias, cross).real / result.variance
        squared = np.abs(horizontal) ** 2 / widening + result.error[:, 2] ** 2
        costs = surprise(squared, result.variance) + np.log(widening)
        trust = np.minimum(
            1, (DEGREES_OF_FREEDOM + 3) / (DEGREES_OF_FREEDOM + squared / result.variance)
        )
        gain = cross * (trust / (widening * result.variance))[:, None]
        self._bias += gain * horizontal[:, None]
        self._bias_covariance -= gain[:, :, None] * cross.conj()[:, None, :]

        weights = self.weights * np.exp(_TEMPER * (costs.min() - costs)) + 1e-300
        self.weights = weights / weights.sum()

    def _neighbours(self) -> tuple[Array, Array]:
        """Rows near the newest, and each particle's choice (q, k + 1) of them, the newest last."""
        rows, newest = self._track.rows, self.newest
        poses, wanted = rows["pose"], self._settings.neighbours - PREDECESSORS
        if np.abs(poses[newest, :2] - self._listed_at).max() > _SEARCH_MARGIN:
            self._list_nearby(poses[newest])
        recent = np.arange(self._listed_below, newest - PREDECESSORS)
        near = np.concatenate([self._nearby, recent[rows["anchor"][recent]]])
        near = near[np.argsort(np.abs(to_complex(poses[near] - poses[newest])))[: 8 * wanted]]
        near = np.concatenate([near, np.arange(max(0, newest - PREDECESSORS), newest + 1)])
        limit = link_limit(self._track.hyperparameters)
        near = near[may_link(rows, np.array([newest]), near[None], limit)[0]]
        anchors, own = np.split(near, [np.count_nonzero(near < newest - PREDECESSORS)])
        anchors = anchors[: 3 * wanted]

        sets = np.empty((len(self.weights), min(wanted, len(anchors)) + len(own)), np.intp)
        sets[:, -len(own) :] = len(anchors) + np.arange(len(own))
        if len(anchors) > wanted:
            sites = to_complex(poses[anchors] + self._own_deviations(anchors))
            distances = np.abs(sites - to_complex(self.poses)[:, None])
            sets[:, :wanted] = np.argpartition(distances, wanted, axis=1)[:, :wanted]
        else:
            sets[:, : len(anchors)] = np.arange(len(anchors))
        return np.concatenate([anchors, own]), sets

    def _own_deviations(self, rows: Array) -> Array:
        """Each particle's deviations (q, c, 3) at rows (c,)."""
        return self._deviations.take(np.maximum(rows - self._first, -1), axis=1)

    def _list_nearby(self, pose: Array) -> None:
        self._listed_at, self._listed_below = pose[:2].copy(), max(0, self.newest - PREDECESSORS)
        reach = REACH + _SEARCH_MARGIN
        self._nearby = self._track.anchors_near(pose - reach, pose + reach, self._listed_below)

    def _reference_row(self) -> int:
        """The shared row that the newest pose is best known against."""
        rows = self._track.rows
        newest = rows[self.newest]
        shared = self._nearby[self._nearby < self._first]
        shared = np.append(shared[rows["placed"][shared] == newest["placed"]], self._first)
        deviation = relative_deviation(rows, self.newest, shared)
        distance = np.abs(to_complex(rows["pose"][shared] - newest["pose"]))
        linked = deviation < link_limit(self._track.hyperparameters)
        return int(shared[np.argmin(distance + 1e3 * ~linked + 1e3 * deviation * ~linked)])

    def _share_oldest(self) -> None:
        self.settle()
        self._deviations[:, :WINDOW] = self._deviations[:, WINDOW:-1]
        self._first += WINDOW

    def _resample(self) -> None:
        count = len(self.weights)
        parents = self._systematic(count, self._rng.random())
        self._deviations, self._motion = self._deviations[parents], self._motion[parents]
        self._bias, self._bias_covariance = self._bias[parents], self._bias_covariance[parents]
        self.weights = np.full(count, 1 / count)

    def _systematic(self, count: int, phase: float) -> Array:
        """Particles chosen at even steps of their cumulative weight."""
        chosen = np.searchsorted(np.cumsum(self.weights), (np.arange(count) + phase) / count)
        return np.minimum(chosen, len(self.weights) - 1)
