"""Shortest routes through the free space, as straight legs."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_matrix
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import cKDTree

from gp_explorer.arrays import Array
from gp_explorer.explore.free_space import FreeSpace

_SPACING = 0.2  # m between nodes, on floors small enough
_MAX_NODES = 12_000
_TIGHT_COST = 4.0  # a metre with less than the margin to spare counts as this many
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
        block = round(max(_SPACING, np.sqrt(area / _MAX_NODES)) / free_space.resolution)
        self.spacing = block * free_space.resolution
        self.nodes = self._place_nodes(block)
        self.roomy = free_space.clearance(self.nodes) >= margin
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
        lengths = np.hypot(*(ends - starts).T)
        at_start, at_end = self.free_space.clearance(starts), self.free_space.clearance(ends)
        least = np.minimum(at_start, at_end)
        near_edge = (at_start + at_end - lengths) / 2 < self.margin
        least[near_edge] = self.free_space.line_clearance(starts[near_edge], ends[near_edge])
        floor = np.where(at_start > self._slack, 0, at_start - self._slack)
        tight = (least < np.minimum(at_start, self.margin) - self._slack) | (at_end < self.margin)
        return np.where(least < floor, np.inf, lengths * np.where(tight, _TIGHT_COST, 1))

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

    def next_waypoint(self, point: Array, target: Array, least_step: float) -> Array | None:
        """The end of the first straight leg towards the target, or None if there is no way.

        A waypoint short of the target is at least `least_step` away, since a follower would take
        a nearer one as reached and stand still.
        """
        direct = self.leg_costs(point, target)[0]
        if direct <= np.hypot(*(target - point)):
            return target
        back = self.routes_from(target)
        if not np.isfinite(back.lengths).any():
            return None
        near = self._nearest(point)
        entry = near[np.argmin(self.leg_costs(point, self.nodes[near]) + back.lengths[near])]
        options = np.r_[near, back.nodes_to(entry)[-100:]]
        options = options[np.hypot(*(self.nodes[options] - point).T) >= least_step]
        # The small discount prefers one long leg to several short ones.
        costs = 0.98 * self.leg_costs(point, self.nodes[options]) + back.lengths[options]
        if costs.min(initial=np.inf) < 0.98 * direct:
            return self.nodes[options[np.argmin(costs)]]
        return target if np.isfinite(direct) else None

    def _nearest(self, point: Array) -> Array:
        return self.tree.query(point, np.arange(1, min(_ENTRIES, len(self.nodes)) + 1))[1]
