"""A beam search over tours of a few straight legs, valued by all the readings along them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from gp_explorer.arrays import Array
from gp_explorer.explore.loops import Loops, crossing_worth, leash
from gp_explorer.explore.policy import Situation, near_any
from gp_explorer.explore.survey import Survey
from gp_explorer.field.posterior import Posterior, field_covariance, reading_covariance
from gp_explorer.geometry import from_complex, to_complex, wrap_angle

_WINDOW = 400  # sites nearest the robot, over which a tour is valued
_DIRECTIONS = 24
_STOPS = 11  # readings along a leg, at each of which it may end
_LONGEST_LEG = 5.5  # length scales
_DEPTH = 2  # legs in a tour
_BEAM = 4  # tours kept at each depth
_LEG_COST = 0.12  # m, for slowing down
_TURN_COST = 0.15  # m/rad
_PASSING = 0.35  # length scales; a leg this near a site's target visits the site
_NEW_GROUND = 15.0  # the typical gain of a leg one length scale long, over unmapped floor
_LATER = 0.8  # a crossing put off to a later leg is worth less, or it would never come


@dataclass(frozen=True)
class _Tour:
    """Legs from the robot, with r readings on them, for m past readings and n sites."""

    pose: Array  # (3,), at the end
    points: Array  # (r, 2), of the readings
    features: Array  # (r, m), theirs given the past
    whitener: Array  # (r, r), the inverse root of their covariance given the past
    effect: Array  # (r, n), whose squares they take off the sites' variances
    variance: Array  # (n,), left at the sites
    loop_gain: float = 0.0
    cost: float = 0.0  # m
    rate: float = 0.0  # gain for each metre
    first_leg: tuple[Array, float] | None = None


class Lookahead:
    """The exact covariance over the sites nearest the robot, updated leg by leg.

    Args:
        target_variance: the squared error of a finished map, µT².
        increments: (n,), equation 15 at the near-optimal sites, and zero at the others.
    """

    def __init__(
        self, situation: Situation, survey: Survey, target_variance: float, increments: Array
    ) -> None:
        self._situation, self._model, self._scale = situation, survey.hyperparameters, survey.scale
        window = np.argsort(survey.lengths, kind="stable")[:_WINDOW]
        self._sites, self._targets = survey.sites[window], survey.targets[window]
        self._weights = survey.roughness[window] / target_variance
        self._increments = increments[window]
        self._posterior = Posterior(self._model, survey.track[survey.rows_around(self._sites)])
        self._features = self._posterior.features(self._sites)
        self._variance = self._model.kernel.variance - np.sum(self._features**2, axis=1)
        self._loops = Loops(survey.track)
        self._origin, self._leash = survey.track[0], leash(situation.belief)
        corners = to_complex(situation.roadmap.free_space.boundary)
        walls = corners - np.roll(corners, 1)  # legs along the walls map the edges best
        turns = np.arange(_DIRECTIONS) * 2 * np.pi / _DIRECTIONS
        self._bearings = np.angle(walls[np.abs(walls).argmax()]) + turns

    def first_leg(self) -> tuple[Array, float] | None:
        """The end of the best tour's first leg, and the greatest increment that it passes."""
        nothing = (np.empty((0, n)) for n in (2, self._features.shape[1], 0, len(self._sites)))
        points, features, whitener, effect = nothing
        tours = [_Tour(self._situation.pose, points, features, whitener, effect, self._variance)]
        for _ in range(_DEPTH):
            longer = [extended for tour in tours for extended in self._extensions(tour)]
            tours = sorted(longer, key=lambda tour: -tour.rate)[:_BEAM] or tours
        return tours[0].first_leg

    def _loss(self, variance: Array) -> Array:
        """Logarithmic above the target, so finishing a patch counts as much as opening one."""
        return np.sum(np.log1p(self._weights * np.maximum(variance, 0)), axis=-1)

    def _extensions(self, tour: _Tour) -> Iterator[_Tour]:
        """The best few of the tours one leg longer, each in another direction."""
        situation, scale = self._situation, self._scale
        longest = max(_LONGEST_LEG * scale, 2 * situation.least_step)
        reach = situation.roadmap.reach(tour.pose[:2], self._bearings, longest)
        rays = reach >= situation.least_step
        if not rays.any():
            return
        bearings = self._bearings[rays, None]
        lengths = reach[rays, None] * np.arange(1, _STOPS + 1) / _STOPS  # (ray, stop)
        points = from_complex(to_complex(tour.pose) + lengths * np.exp(1j * bearings))
        features, link, whitener, effect = self._condition(tour, points)
        variance = tour.variance - np.cumsum(effect**2, axis=1)

        slack = self._loops.crossed(tour.pose, bearings, lengths)
        loop_gain = crossing_worth(situation.belief, slack) * _NEW_GROUND / scale
        loop_gain = np.maximum(tour.loop_gain, loop_gain * (_LATER if tour.first_leg else 1))
        turns = np.abs(wrap_angle(bearings - tour.pose[2]))
        cost = tour.cost + lengths + _LEG_COST + _TURN_COST * turns
        rate = (self._loss(self._variance) - self._loss(variance) + loop_gain) / cost

        flat = points.reshape(-1, 2)
        barred = near_any(flat, situation.set_aside).reshape(lengths.shape)
        rate[np.linalg.norm(points - self._origin, axis=2) > self._leash] = -np.inf
        rate[(lengths < situation.least_step) | np.logical_or.accumulate(barred, axis=1)] = -np.inf
        if tour.first_leg is None:
            passed = (cdist(flat, self._targets) < _PASSING * scale) * self._increments
            increments = np.maximum.accumulate(passed.max(axis=1).reshape(lengths.shape), axis=1)
            rate[increments == 0] = -np.inf
        for ray in np.argsort(-rate.max(axis=1), kind="stable")[:_BEAM]:
            stop = int(rate[ray].argmax())
            if np.isinf(rate[ray, stop]):
                return
            end, leg = (ray, stop), (ray, slice(stop + 1))
            own = whitener[ray, : stop + 1, : stop + 1]
            above = np.zeros((len(tour.points), stop + 1))
            yield _Tour(
                np.append(points[end], bearings[ray]),
                np.vstack([tour.points, points[leg]]),
                np.vstack([tour.features, features[leg]]),
                np.block([[tour.whitener, above], [-own @ link[leg] @ tour.whitener, own]]),
                np.vstack([tour.effect, effect[leg]]),
                variance[end],
                loop_gain[end],
                cost[end],
                rate[end],
                tour.first_leg or (points[end], increments[end]),
            )

    def _condition(self, tour: _Tour, points: Array) -> tuple[Array, Array, Array, Array]:
        """Extend the tour's Cholesky factor by each ray's points (rays, stops, 2).

        The factor is triangular, so its first rows serve a leg that stops early.
        """
        flat, shape = points.reshape(-1, 2), (*points.shape[:2], -1)
        features = self._posterior.features(flat)
        link = field_covariance(self._model, flat, tour.points) - features @ tour.features.T
        link = link @ tour.whitener.T
        cross = field_covariance(self._model, flat, self._sites)
        cross -= features @ self._features.T + link @ tour.effect
        known = np.hstack([features, link]).reshape(shape)
        covariance = reading_covariance(self._model, points) - known @ known.swapaxes(1, 2)
        whitener = np.linalg.inv(np.linalg.cholesky(covariance))
        features, link = np.split(known, [features.shape[1]], axis=2)
        return features, link, whitener, whitener @ cross.reshape(shape)
