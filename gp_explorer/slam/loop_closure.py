"""Act on what is recognised: close a loop, undo a false one, find the robot, or give it up."""

import numpy as np

from gp_explorer.arrays import Array
from gp_explorer.field.likelihood import X
from gp_explorer.geometry import between, compose, to_complex
from gp_explorer.slam.neighbours import link_limit
from gp_explorer.slam.recognition import Recogniser, wander
from gp_explorer.slam.settings import SlamSettings
from gp_explorer.slam.smoother import Smoother
from gp_explorer.slam.track import Track, relative_deviation

_STRETCH = int(X("STRETCH", 20))  # anchors
_LONGEST_STRETCH = 48  # while searching everywhere
_SHORTEST_STRETCH = 6
_SEARCH_RADIUS = 15.0  # m
_LONGEST_SPAN = 600  # rows that one closure may move; the next full refinement moves the rest
_PROBATION = 200  # rows for which a closure may be undone, or a gap may hide a jump
# In nats:
_LOOP_EVIDENCE = X("LE", 8.0)
_PLACE_EVIDENCE = X("PE", 15.0)
_LEAD = X("LEAD", 4.0)
_PLACE_LEAD = X("PLEAD", 8.0)
_MISFIT = X("MISFIT", -10.0)
_LOST = X("LOST", -20.0)
_GOOD_FIT = X("GOOD", 15.0)
_GAIN = X("GAIN", 5.0)
DEBUG = X("DEBUG", 0)


class LoopCloser:
    """One check of the track's newest stretch. `first_moved` is the oldest row that it changed."""

    def __init__(self, track: Track, settings: SlamSettings, rng: np.random.Generator) -> None:
        self._track, self._settings, self._rng = track, settings, rng
        self.first_moved = len(track.rows)

    def check(self) -> None:
        """Do whatever the newest stretch calls for."""
        track, count = self._track, len(self._track.rows)
        unplaced = track.first_unplaced()
        if unplaced is not None:
            self._find(unplaced)
            return
        if track.gap is not None:
            if count - track.gap > _PROBATION:
                track.gap = None
            elif self._find(track.gap):
                return
        stretch = self._stretch(track.frozen, _STRETCH)
        if len(stretch) < _SHORTEST_STRETCH:
            return
        known, unlinked = self._within_reach(stretch)
        if len(known) < _SHORTEST_STRETCH:
            return
        recogniser = Recogniser(track, stretch, known)
        fit = recogniser.evidence(np.zeros((1, 3)))[0]
        recent_fit = np.cumsum(fit[::-1])
        misfit = recent_fit.min() < _MISFIT
        if DEBUG:
            print(count, "fit %.1f %.1f" % (fit.sum(), recent_fit.min()), len(unlinked))
        if fit.sum() > _GOOD_FIT and not misfit:
            track.confirmed = count
            if len(unlinked) >= _SHORTEST_STRETCH:  # two parts of the map may lie on each other
                self._close(Recogniser(track, stretch, unlinked), stretch[0], -np.inf)
        elif self._close(recogniser, stretch[0], -np.inf if len(unlinked) else fit.sum()):
            track.confirmed = count
        elif misfit and self._undo_closure():
            return
        elif track.frozen and recent_fit.min() < _LOST:
            self._lose(stretch[-1 - recent_fit.argmin()])

    def _stretch(self, start: int, length: int) -> Array:
        start = max(start, len(self._track.rows) - 8 * length)
        return start + np.flatnonzero(self._track.rows["anchor"][start:])[-length:]

    def _map_ends(self, before: int) -> int:
        """Only the saved map counts when localising."""
        return self._track.frozen if self._settings.mode == "localization" else before

    def _within_reach(self, stretch: Array) -> tuple[Array, Array]:
        """The older anchors that the stretch may lie on, and those of them too unsure to link."""
        track, rows = self._track, self._track.rows
        positions = rows["pose"][stretch, :2]
        low, high = positions.min(axis=0) - _SEARCH_RADIUS, positions.max(axis=0) + _SEARCH_RADIUS
        known = track.anchors_near(low, high, self._map_ends(stretch[0]))
        places = to_complex(rows["pose"][known])[:, None]
        distance = np.abs(places - to_complex(positions[::3])).min(axis=1)
        middle = stretch[len(stretch) // 2]
        errors = rows["errors"][known, :2] - rows["errors"][middle, :2]
        deviation = np.sqrt(2 * np.mean(errors**2, axis=(1, 2)))
        deviation += wander(rows["odometer"][middle] - rows["odometer"][known])[:, 0]
        if not (distance < 0.3 + 2 * deviation).any():
            return known[:0], known[:0]
        known = known[distance < 1 + 3 * deviation]
        unsure = relative_deviation(rows, middle, known) > link_limit(track.hyperparameters)
        return known, known[unsure]

    def _close(self, recogniser: Recogniser, first: int, fit: float) -> bool:
        match, middle = recogniser.search(), recogniser.middle
        if match is None:
            return False
        rows = self._track.rows
        moved = compose(match.new_T_old, rows["pose"][middle])
        shift = float(np.abs(to_complex(moved - rows["pose"][middle])))
        if DEBUG:
            print(
                "   match %.1f lead %.1f" % (match.evidence, match.lead),
                match.partner,
                (moved - rows["pose"][middle]).round(2),
                relative_deviation(rows, middle, np.array([match.partner])).round(2),
            )
        linked = relative_deviation(rows, middle, np.array([match.partner]))[0] < link_limit(
            self._track.hyperparameters
        )
        if (
            match.evidence < max(_LOOP_EVIDENCE, fit + _GAIN)
            or match.lead < _LEAD
            or (linked and shift < X("SH", 0.2))
        ):
            return False
        # The path bends wherever it became unsure of the matched place.
        earlier = np.arange(max(self._track.frozen, len(rows) - _LONGEST_SPAN), first)
        deviation = relative_deviation(rows, match.partner, np.append(earlier, middle))
        sure = earlier[deviation[:-1] < deviation[-1] / 3]
        sever = first - _STRETCH
        if linked:  # every link since the last good fit is suspect
            sever = min(sever, self._track.confirmed - 2 * _STRETCH)
        start = int(sure[-1]) if len(sure) else match.partner
        start = max(min(start, sever - _STRETCH), self._track.frozen, len(rows) - _LONGEST_SPAN)
        loop = (match.partner, middle, between(rows["pose"][match.partner], moved))
        if not self._adopt_if_likelier(start, max(start, sever), loop, shift + 1):
            return False
        self._track.closure = (start, first)
        return True

    def _undo_closure(self) -> bool:
        track = self._track
        if track.closure is None or len(track.rows) - track.closure[1] > _PROBATION:
            return False
        start, first = track.closure
        undone = self._adopt_if_likelier(start, max(start, first - _STRETCH), None, _SEARCH_RADIUS)
        if undone:
            track.closure = None
        return undone

    def _adopt_if_likelier(
        self, start: int, sever: int, loop: tuple[int, int, Array] | None, margin: float
    ) -> bool:
        """Solve again without the newest links, and keep the result if the graph prefers it."""
        present, other = (
            Smoother(self._track, start, self._settings, self._rng, margin=margin) for _ in range(2)
        )
        present.solve()
        other.solve(4, sever, loop)
        other.solve(2, loop=loop, slack=X("CS", 0.2))
        other.solve(2)
        gain = present.cost() - other.cost()
        if DEBUG:
            print("   attempt", start, sever, loop is not None, "gain %.1f" % gain)
        if gain < _GAIN:
            return False
        other.commit()
        self.first_moved = min(self.first_moved, start)
        return True

    def _find(self, start: int) -> bool:
        """Search the whole map for the rows from `start` on, and move them there."""
        track, rows = self._track, self._track.rows
        stretch = self._stretch(start, _LONGEST_STRETCH)
        known = np.flatnonzero(rows["anchor"][: self._map_ends(start)])
        if min(len(stretch), len(known)) < _SHORTEST_STRETCH:
            return False
        recogniser = Recogniser(track, stretch, known, anywhere=True)
        match = recogniser.search()
        if DEBUG and match:
            print(
                len(rows) - track.frozen,
                "find",
                len(stretch),
                "%.1f lead %.1f" % (match.evidence, match.lead),
                compose(match.new_T_old, rows["pose"][-1]).round(2),
            )
        if match is None or match.evidence < _PLACE_EVIDENCE or match.lead < _PLACE_LEAD:
            return False
        track.gap = None
        pose = rows["pose"][recogniser.middle].copy()
        moved = compose(match.new_T_old, pose)
        if rows["placed"][start] and np.abs(to_complex(moved - pose)) < 1.0:
            return False  # the gap hid no jump
        track.move_rigidly(start, match.new_T_old)
        track.detach(start)
        rows["placed"][start:] = True
        smoother = Smoother(track, start, self._settings, self._rng, start == track.frozen)
        loop = (match.partner, recogniser.middle, between(rows["pose"][match.partner], moved))
        smoother.solve(1, start + 24, loop)
        smoother.solve(2, loop=loop, slack=0.3)
        smoother.solve(2)
        smoother.commit()
        self.first_moved = min(self.first_moved, start)
        return True

    def _lose(self, row: int) -> None:
        """Take the rows from `row` on out of the map's frame."""
        if DEBUG:
            print("LOST", row - self._track.frozen)
        self._track.rows["placed"][row:] = False
        self._track.detach(row)
        smoother = Smoother(self._track, row, self._settings, self._rng)
        smoother.solve(2)
        smoother.commit()
        self.first_moved = min(self.first_moved, row)
