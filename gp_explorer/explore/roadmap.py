"""Shortest routes through the free space, as straight legs."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import maximum_filter
from scipy.sparse import csr_matrix
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import cKDTree

from gp_explorer.arrays import Array
from gp_explorer.explore.free_space import FreeSpace
from gp_explorer.explore.loops import mapped_distance
from gp_explorer.geometry import from_complex, to_complex
from gp_explorer.slam.belief import Belief

_SPACING = (0.2, 0.45)  # m between nodes; wider apart they would miss doors
_NODES = 12_000  # aimed at, within those spacings
_TIGHT_COST = 8.0  # extra metres that a metre with nothing to spare costs
_MARGINS = (0.14, 0.2, 0.28, 0.4, 0.56, 0.8)  # m
_SURE = 0.12  # m of deviation that the least margin allows for
_DEVIATIONS = 1.1  # of the rest, within the margin
_LOOKAHEAD = 1.5  # m over which the heading's error becomes one of position
_FIRST_MARGIN, _FIRST_METRES = 0.28, 8.0  # until the odometry's drift has shown itself
_ENTRIES = 64  # nodes tried for joining the roadmap


@dataclass(frozen=True)
class Routes:
    """The shortest routes from one point to every node."""

    lengths: Array  # (n,), m; infinite for a node out of reach
    previous: Array  # (n,), the node before; negative at a route's first node

    def nodes_to(self, node: int) -> list[int]:
        """The nodes on the way, in driving order."""
        route = [node]
        while self.previous[route[-1]] >= 0:
            route.append(int(self.previous[route[-1]]))
        return route[::-1]


class Roadmap:
    """A graph over the free space that keeps `margin` metres to spare wherever there is room.

    Attributes:
        nodes: (n, 2), one for each block of the floor.
        roomy: (n,), whether a node has the margin. The others only lead through narrow places.
    """

    def __init__(self, free_space: FreeSpace, margin: float) -> None:
        self.free_space = free_space
        self.margin = margin
        self._slack = free_space.resolution  # the raster's own error
        area = np.count_nonzero(free_space.clearances >= 0) * free_space.resolution**2
        block = round(float(np.clip(np.sqrt(area / _NODES), *_SPACING)) / free_space.resolution)
        self.spacing = block * free_space.resolution
        self.nodes = self._place_nodes(block)
        # In a corridor too narrow for the margin, the middle has to do.
        widest = maximum_filter(free_space.clearances, 2 * int(margin / self._slack) + 3)
        self._wanted = np.minimum(widest - self._slack / 2, margin)
        self.roomy = self._shortfall(self.nodes) <= 0
        self.tree = cKDTree(self.nodes)
        one, other = self.tree.query_pairs(2.3 * self.spacing, output_type="ndarray").T
        costs = self.leg_costs(self.nodes[one], self.nodes[other])
        one, other, costs = (values[np.isfinite(costs)] for values in (one, other, costs))
        size = len(self.nodes) + 1  # the last row is for the start of a query
        edges = np.r_[one, other], np.r_[other, one]
        self._graph = csr_matrix((np.r_[costs, costs], edges), (size, size))

    def _place_nodes(self, block: int) -> Array:
        """In each block, the cell nearest the middle that has the margin, or else the clearest."""
        clearances = self.free_space.clearances
        padded = np.pad(clearances, [(0, -size % block) for size in clearances.shape], "edge")
        rows, columns = (size // block for size in padded.shape)
        blocks = padded.reshape(rows, block, columns, block).swapaxes(1, 2).reshape(-1, block**2)
        within = np.indices((block, block)).reshape(2, -1).T
        off_centre = np.hypot(*(within - (block - 1) / 2).T)
        best = np.argmax(np.minimum(blocks, self.margin) - 1e-6 * off_centre, axis=1)
        cells = np.indices((rows, columns)).reshape(2, -1).T * block + within[best]
        return self.free_space.cell_centres(cells[blocks.max(axis=1) > 0])

    def leg_costs(self, starts: Array, ends: Array) -> Array:
        """The lengths of straight legs: raised for a tight one, infinite for a blocked one.

        A leg from a place where the robot should not be is open if it makes nothing worse.
        """
        starts, ends = np.broadcast_arrays(np.atleast_2d(starts), ends)
        costs = np.hypot(*(ends - starts).T)
        at_start, at_end = self.free_space.clearance(starts), self.free_space.clearance(ends)
        near = np.flatnonzero((at_start + at_end - costs) / 2 < self.margin)  # to an edge, maybe
        if len(near):
            clearances, firsts = self.free_space.along_lines(starts[near], ends[near])
            tightness = np.clip(1 - (clearances + self._slack) / self.margin, 0, 1)
            tightness = np.add.reduceat(tightness, firsts) / np.diff(firsts, append=len(tightness))
            costs[near] *= 1 + _TIGHT_COST * tightness
            blocked = np.minimum.reduceat(clearances, firsts) < self._floor(at_start[near])
            costs[near[blocked]] = np.inf
        return costs

    def _floor(self, at_start: Array) -> Array:
        return np.where(at_start > 0, 0, at_start - self._slack)

    def _shortfall(self, points: Array) -> Array:
        cells = self.free_space.cells(points)
        return self._wanted[cells] - self.free_space.clearances[cells]

    def routes_from(self, point: Array) -> Routes:
        """The shortest routes from any point (2,)."""
        count = len(self.nodes)
        if not count:
            return Routes(np.empty(0), np.empty(0, dtype=int))
        entries = self._nearest(point)
        costs = self.leg_costs(point, self.nodes[entries]) + 1e-9  # zero would mean no edge
        graph = self._graph
        pointers = np.append(graph.indptr[:-1], graph.nnz + len(entries))
        joined = csr_matrix(
            (np.r_[graph.data, costs], np.r_[graph.indices, entries], pointers), graph.shape
        )
        lengths, previous = dijkstra(joined, indices=count, return_predecessors=True)
        return Routes(lengths[:-1], np.where(previous == count, -1, previous)[:-1])

    def share_in_reach(self, point: Array) -> float:
        """The part of the floor that has a route from a point."""
        reached = np.isfinite(self.routes_from(point).lengths)[self.roomy]
        return float(reached.mean()) if len(reached) else 0.0

    def next_waypoint(self, point: Array, target: Array, least_step: float) -> Array | None:
        """The end of the first straight leg towards the target, or None if there is no way.

        A waypoint short of the target is at least `least_step` away, since a follower would take
        a nearer one as reached and stand still.
        """
        direct = self.leg_costs(point, target)[0]
        if direct <= 1.001 * np.hypot(*(target - point)):
            return target
        back = self.routes_from(target)
        if not np.isfinite(back.lengths).any():
            return None
        near = self._nearest(point)
        entry = near[np.argmin(self.leg_costs(point, self.nodes[near]) + back.lengths[near])]
        options = np.r_[near, back.nodes_to(entry)[-100:]]
        options = options[np.hypot(*(self.nodes[options] - point).T) >= least_step]
        options = options[back.lengths[options] <= back.lengths[entry]]  # never to and fro
        # The small discount prefers one long leg to several short ones.
        costs = 0.98 * self.leg_costs(point, self.nodes[options]) + back.lengths[options]
        if costs.min(initial=np.inf) < 0.9 * direct:
            return self.nodes[options[np.argmin(costs)]]
        return target if np.isfinite(direct) else None

    def beyond(self, start: Array, end: Array, extra: float) -> Array:
        """The end of a leg made up to `extra` metres longer, as far as the free space goes."""
        stretch = np.linspace(0, extra, 12)[:, None] / max(np.hypot(*(end - start)), 1e-9)
        points = end + stretch * (end - start)
        free = np.logical_and.accumulate(self.free_space.clearance(points) > self._slack)
        return points[max(np.count_nonzero(free) - 1, 0)]

    def nearest_place(self, point: Array) -> Array:
        """The point itself if the robot may stand there, or else the nearest node."""
        if self.free_space.clearance(point) > self._slack or not len(self.nodes):
            return point
        return self.nodes[self._nearest(point)[0]]

    def reach(self, point: Array, bearings: Array, limit: float) -> Array:
        """How far the robot can drive from a point along each bearing and keep the margin, m."""
        lengths = np.arange(0, limit, self._slack)
        rays = from_complex(to_complex(point) + lengths * np.exp(1j * bearings[:, None]))
        clearances = self.free_space.clearance(rays)
        shortfall = self._shortfall(rays)
        passable = shortfall <= max(shortfall[0, 0], 0) + self._slack
        passable &= clearances >= self._floor(clearances[0, 0])
        ends = np.logical_and.accumulate(passable, axis=1) & (shortfall <= 0)
        return np.max(ends * lengths, axis=1)

    def serving_nodes(self, sites: Array, in_reach: Array) -> Array:
        """For each site (n, 2), the nearest roomy node in reach, or -1 if that is too far off."""
        nodes = np.flatnonzero(self.roomy & in_reach)
        near = 1.5 * (self.margin + self.free_space.robot_radius) + self.spacing
        found = cKDTree(self.nodes[nodes]).query(sites, distance_upper_bound=near)[1]
        return np.append(nodes, -1)[found]

    def _nearest(self, point: Array) -> Array:
        return self.tree.query(point, np.arange(1, min(_ENTRIES, len(self.nodes)) + 1))[1]


def margin_for(belief: Belief, least: float) -> float:
    """The room to leave at every edge, m. It takes few values, since each needs its own roadmap."""
    covariance = belief.pose_covariance
    variance = np.linalg.eigvalsh(covariance[:2, :2])[-1] + covariance[2, 2] * _LOOKAHEAD**2
    wanted = max(
        _DEVIATIONS * (np.sqrt(variance) - _SURE),
        _FIRST_MARGIN * (mapped_distance(belief) < _FIRST_METRES),
    )
    return next(
        (m for m in (least, *_MARGINS) if m >= max(wanted, least)), max(_MARGINS[-1], least)
    )
