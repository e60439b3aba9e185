"""A beam search over tours of a few straight legs, valued by all the readings along them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gp_explorer.arrays import Array
from gp_explorer.explore.loops import Loops, crossing_worth, leash
from gp_explorer.explore.patch_covariance import PatchCovariance, Planned
from gp_explorer.explore.policy import Situation, near_any
from gp_explorer.explore.survey import Survey
from gp_explorer.geometry import from_complex, to_complex, wrap_angle

_WINDOW = 400  # sites nearest the robot, over which a tour is valued
_DIRECTIONS = 24
_STOPS = 14  # readings along a leg, at each of which it may end
_LONGEST_LEG = 7.5  # length scales
_DEPTH = 3  # legs in a tour
_BEAM = 4  # tours kept at each depth
_LEG_COST = 0.17  # length scales, for slowing down
_TURN_COST = 0.21  # length scales for each radian
_SERVED = 0.6  # a leg that leaves at most this share of a site's variance serves that site
_NEW_GROUND = 15.0  # the typical gain of a leg one length scale long, over unmapped floor
_LATER = 0.8  # a crossing put off to a later leg is worth less, or it would never come


@dataclass(frozen=True)
class _Tour:
    """Legs from the robot."""

    pose: Array  # (3,), at the end
    readings: Planned
    variance: Array  # left at the sites
    loop_gain: float = 0.0
    cost: float = 0.0  # m
    rate: float = 0.0  # gain for each metre
    first_leg: tuple[Array, float] | None = None


class Lookahead:
    """Values tours over the nearest of the sites that count.

    Args:
        target_variance: the squared error of a finished map, µT².
        increments: (n,), equation 15 at the near-optimal sites, and zero at the others.
        counts: (n,), the sites whose error matters now.
    """

    def __init__(
        self,
        situation: Situation,
        survey: Survey,
        target_variance: float,
        increments: Array,
        counts: Array,
    ) -> None:
        self._situation, self._scale = situation, survey.scale
        window = np.argsort(survey.sites.lengths, kind="stable")
        window = window[counts[window]][:_WINDOW]
        given = survey.roughness / target_variance, survey.least_variance
        self._weights, self._least = np.array(given, np.float32)[:, window]
        self._increments = increments[window]
        sites = survey.sites.points[window]
        past = survey.track[survey.rows_around(sites)]
        self._patch = PatchCovariance(survey.hyperparameters, sites, past)
        self._loops, self._origin = Loops(survey.track), survey.track[0]
        corners = to_complex(situation.roadmap.free_space.boundary)
        walls = corners - np.roll(corners, 1)  # legs along the walls map the edges best
        turns = np.arange(_DIRECTIONS) * 2 * np.pi / _DIRECTIONS
        self._bearings = np.angle(walls[np.abs(walls).argmax()]) + turns

    def first_leg(self) -> tuple[Array, float] | None:
        """The end of the best tour's first leg, and the greatest increment that it serves."""
        tours = [_Tour(self._situation.pose, self._patch.nothing, self._patch.variance)]
        for _ in range(_DEPTH):
            longer = [extended for tour in tours for extended in self._extensions(tour)]
            tours = sorted(longer, key=lambda tour: -tour.rate)[:_BEAM] or tours
        return tours[0].first_leg

    def _loss(self, variance: Array) -> Array:
        """Logarithmic above the target, so finishing a patch counts as much as opening one."""
        return np.log(1 + self._weights * np.maximum(variance - self._least, 0)).sum(axis=-1)

    def _extensions(self, tour: _Tour) -> Iterator[_Tour]:
        """The best few of the tours one leg longer, each in another direction."""
        situation, scale = self._situation, self._scale
        longest = max(_LONGEST_LEG * scale, 2 * situation.least_step)
        margins = situation.caution.on_a_leg
        reach = situation.roadmap.reach(tour.pose[:2], self._bearings, longest, margins)
        is_open = reach >= situation.least_step
        if not is_open.any():
            return
        bearings = self._bearings[is_open, None]
        lengths = reach[is_open, None] * np.arange(1, _STOPS + 1) / _STOPS  # (ray, stop)
        points = from_complex(to_complex(tour.pose) + lengths * np.exp(1j * bearings))
        rays = self._patch.rays(tour.readings, points)
        variance = tour.variance - np.tri(_STOPS, dtype=np.float32) @ rays.effect**2

        slack = self._loops.crossed(tour.pose, bearings, lengths)
        loop_gain = crossing_worth(situation.belief, slack, scale) * _NEW_GROUND
        loop_gain = np.maximum(tour.loop_gain, loop_gain * (_LATER if tour.first_leg else 1))
        turns = np.abs(wrap_angle(bearings - tour.pose[2]))
        cost = tour.cost + lengths + (_LEG_COST + _TURN_COST * turns) * scale
        rate = (self._loss(self._patch.variance) - self._loss(variance) + loop_gain) / cost

        barred = near_any(points.reshape(-1, 2), situation.set_aside).reshape(lengths.shape)
        rate[(lengths < situation.least_step) | np.logical_or.accumulate(barred, axis=1)] = -np.inf
        rate[np.linalg.norm(points - self._origin, axis=2) > leash(situation.belief)] = -np.inf
        if tour.first_leg is None:
            increments = np.max((variance < _SERVED * tour.variance) * self._increments, axis=2)
            rate[increments == 0] = -np.inf
        for ray in np.argsort(-rate.max(axis=1), kind="stable")[:_BEAM]:
            end = ray, int(rate[ray].argmax())
            if np.isinf(rate[end]):
                return
            yield _Tour(
                np.append(points[end], bearings[ray]),
                tour.readings.then(rays, ray, end[1] + 1),
                variance[end],
                loop_gain[end],
                cost[end],
                rate[end],
                tour.first_leg or (points[end], increments[end]),
            )
