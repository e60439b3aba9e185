"""The default policy: short tours of straight legs through the near-optimal sites."""

import numpy as np

from gp_explorer.arrays import Array
from gp_explorer.explore.criteria import site_increments
from gp_explorer.explore.lookahead import Lookahead
from gp_explorer.explore.loops import mapped_distance
from gp_explorer.explore.opening import plan_opening
from gp_explorer.explore.policy import Decision, Situation
from gp_explorer.explore.settings import ExplorerSettings
from gp_explorer.explore.survey import Survey, take_survey

_PEAK = 3.0  # a finished map's worst squared error over its mean
_ROOM_SLACK = 1.8  # of the target's square; later passes through and beside a room do the rest
_HOMING = 3.0  # m of transit that a room one metre nearer the start is worth
_SLOW_METRES, _SLOW_SHARE = 10.0, 0.15  # the longer of these, the second of the metres so far,
_SLOW_FALL = 0.88  # has left this much of the error, or more
_SLOW_TARGETS = 1.3  # an error within so many will do, once it falls that slowly


class TourPolicy:
    """Drives the first leg of the tour that gains most for each metre, one room after another.

    That leg must serve a site of Algorithm 1's near-optimal set. If none can, the robot goes to the
    nearest such site.
    """

    def __init__(self, settings: ExplorerSettings) -> None:
        self._settings = settings
        self._opening: list[Array] | None = None
        self._errors: list[tuple[float, float]] = []  # after so many metres

    def decide(self, situation: Situation) -> Decision:
        """The next target."""
        if self._opening is None:
            self._opening = plan_opening(situation)
        if self._opening:
            return Decision(self._opening.pop(0), 0.0, 1.0, straight=True)
        survey = take_survey(situation, self._settings.policy.site_spacing)
        if not (survey.mendable * survey.open).any() or self._is_exhausted(situation, survey):
            return Decision(None, 0.0, survey.map_error)
        target_variance = self._settings.stop.map_error**2 * survey.field_variance
        increments = self._near_optimal(situation, survey, target_variance)
        sites, best = survey.sites, increments.max()
        room_of = situation.roadmap.free_space.room_of
        rooms = room_of(sites.points)
        unfinished = np.bincount(rooms, survey.mendable - _ROOM_SLACK * target_variance)[rooms] > 0
        if increments[unfinished].any():
            increments *= unfinished
        in_room, costs = rooms == room_of(situation.pose[:2]), sites.lengths
        if increments[in_room].any():
            increments *= in_room
            lookahead = Lookahead(situation, survey, target_variance, increments, in_room)
            if leg := lookahead.first_leg():
                return Decision(leg[0], float(leg[1] / best), survey.map_error, straight=True)
        else:  # each door adds to the pose's error, so the map grows outwards from its start
            costs = costs + _HOMING * sites.from_start
        site = np.argmin(np.where(increments > 0, costs, np.inf))
        return Decision(sites.targets[site], float(increments[site] / best), survey.map_error)

    def _near_optimal(self, situation: Situation, survey: Survey, target_variance: float) -> Array:
        """Equation 15 at the near-optimal sites, and zero at the others."""
        increments = site_increments(survey.hyperparameters, survey.mendable) * survey.open
        # A robot unsure of its pose cannot aim as finely, and needs the freedom to revisit.
        spread = np.trace(situation.belief.pose_covariance[:2, :2])
        bound = (1 - self._settings.policy.alpha) / (1 + spread / (survey.scale / 2) ** 2)
        # A site that the finished map needs is always near-optimal, or it would cost a second trip.
        needed = site_increments(survey.hyperparameters, np.array(_PEAK * target_variance))
        return increments * (increments >= min(needed, bound * increments.max()))

    def _is_exhausted(self, situation: Situation, survey: Survey) -> bool:
        """Whether the error that is left lies beyond the margins, or falls too slowly."""
        metres, error = mapped_distance(situation.belief), survey.relative(survey.mendable)
        if len(situation.set_aside) == len(situation.abandoned):  # else it is only held up
            self._errors.append((metres, error))
        span = max(_SLOW_METRES, _SLOW_SHARE * (metres - self._errors[0][0] if self._errors else 0))
        earlier = next((then for at, then in reversed(self._errors) if at <= metres - span), np.inf)
        is_slow = error > _SLOW_FALL * earlier
        return error <= self._settings.stop.map_error * (_SLOW_TARGETS if is_slow else 1)
