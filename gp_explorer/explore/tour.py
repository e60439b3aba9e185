"""The default policy: short tours of straight legs through the near-optimal sites."""

from collections import deque

import numpy as np

from gp_explorer.arrays import Array
from gp_explorer.explore.criteria import site_increments
from gp_explorer.explore.lookahead import Lookahead
from gp_explorer.explore.loops import mapped_distance
from gp_explorer.explore.policy import Decision, Situation
from gp_explorer.explore.settings import ExplorerSettings
from gp_explorer.explore.survey import Survey, take_survey
from gp_explorer.geometry import from_complex, to_complex, wrap_angle

_PEAK = 3.0  # a finished map's worst squared error over its mean
_OPENING_LEG = 1.2  # m
_OPENING_TRAVEL = 0.5  # m; a map longer than this has been opened
_BAND = 0.25  # m along the edges, where followers and pose errors make every pass a gamble
_INNER_SHARE = 0.95  # of the target error; below it, only the band is left to mend
_STAGNANT_TARGETS = 1.4  # an inner error within so many will do, once it has stopped falling
_MARGIN_MEMORY = 25  # decisions; a margin that has only just grown is no reason to stop
_BAND_ALLOWANCE = 1.9  # targets, where the band is a length scale wide
_STAGNANT_DECISIONS, _STAGNANT_SHARE = 12, 0.95  # so many that leave so much of the error


class TourPolicy:
    """Drives the first leg of the tour that gains most for each metre.

    That leg must pass a site of Algorithm 1's near-optimal set. If none can, the robot goes to the
    nearest such site.
    """

    def __init__(self, settings: ExplorerSettings) -> None:
        self._settings = settings
        self._opening: list[Array] | None = None
        self._margins = deque([settings.margin], _MARGIN_MEMORY)
        self._errors: list[float] = []

    def decide(self, situation: Situation) -> Decision:
        """The next target."""
        if self._opening is None:
            self._opening = self._plan_opening(situation)
        if self._opening:
            return Decision(self._opening.pop(0), 0.0, 1.0)
        survey = take_survey(situation, self._settings.policy.site_spacing)
        if not survey.open.any() or self._is_exhausted(situation, survey):
            return Decision(None, 0.0, survey.map_error)
        increments = site_increments(survey.hyperparameters, survey.errors) * survey.open
        best = increments.max()
        # A site that the finished map needs is always near-optimal, or it would cost a second trip.
        target_variance = self._settings.stop.map_error**2 * survey.field_variance
        needed = site_increments(survey.hyperparameters, np.array(_PEAK * target_variance))
        increments[increments < min(needed, (1 - self._alpha(situation, survey.scale)) * best)] = 0
        leg = Lookahead(situation, survey, target_variance, increments).first_leg()
        if leg is None:
            site = np.argmin(np.where(increments > 0, survey.lengths, np.inf))
            leg = survey.targets[site], increments[site]
        return Decision(leg[0], float(leg[1] / best), survey.map_error)

    def _plan_opening(self, situation: Situation) -> list[Array]:
        """A new map begins out and back on one line, which shows the drift and the hard iron."""
        start, roadmap = situation.pose, situation.roadmap
        turns = wrap_angle(np.linspace(0, 2 * np.pi, 24, endpoint=False))
        reach = roadmap.reach(start[:2], start[2] + turns, _OPENING_LEG)
        ends = from_complex(to_complex(start) + reach * np.exp(1j * (start[2] + turns)))
        room = np.minimum(roadmap.free_space.clearance(ends), _OPENING_LEG / 2)
        out = ends[np.argmax(reach + room - 0.1 * np.abs(turns))]
        line = np.linspace(start[:2], out, 20)
        back = line[np.argmax(roadmap.free_space.clearance(line) >= self._settings.margin)]
        if (
            mapped_distance(situation.belief) > _OPENING_TRAVEL
            or np.hypot(*(out - back)) < situation.least_step
        ):
            return []
        return [out, back]

    def _is_exhausted(self, situation: Situation, survey: Survey) -> bool:
        """Whether the error that is left lies along the edges, where driving does little for it."""
        target, roadmap = self._settings.stop.map_error, situation.roadmap
        self._margins.append(roadmap.margin)
        inner = roadmap.free_space.clearance(survey.sites) >= max(min(self._margins), _BAND)
        inner_error = survey.error_over(inner)
        if len(situation.set_aside) == len(situation.abandoned):  # else it is only held up
            self._errors.append(survey.map_error)
        decisions = max(_STAGNANT_DECISIONS, len(self._errors) // 8)
        earlier, lately = self._errors[-2 * decisions : -decisions], self._errors[-decisions:]
        stagnant = len(earlier) == decisions and min(lately) > _STAGNANT_SHARE * np.median(earlier)
        nearly = target * (1 + _BAND_ALLOWANCE * min(_BAND / survey.scale, 0.55) ** 2)
        if stagnant:
            return inner_error <= _STAGNANT_TARGETS * target
        return inner_error <= _INNER_SHARE * target and survey.map_error <= nearly

    def _alpha(self, situation: Situation, scale: float) -> float:
        """A robot unsure of its pose cannot aim as finely, and needs the freedom to revisit."""
        spread = np.trace(situation.belief.pose_covariance[:2, :2])
        alpha = self._settings.policy.alpha
        return float(alpha + (1 - alpha) * spread / (spread + (scale / 2) ** 2))
