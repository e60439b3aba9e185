"""Which earlier readings predict each reading."""

import numpy as np
from scipy.spatial import cKDTree

from gp_explorer.arrays import Array
from gp_explorer.field.kernels import Hyperparameters
from gp_explorer.slam.track import relative_deviation

PREDECESSORS = 2  # always neighbours: they carry the track error and the heading
ANCHOR_SPACING = 0.2  # m
_LINK_LIMIT = 0.35  # length scales
REACH = 2.5  # m; further readings say too little to matter


def link_limit(hyperparameters: Hyperparameters) -> float:
    """The largest relative deviation, m, at which two rows are compared point by point.

    Beyond it the nearest reading is probably the wrong one, and only recognition may link them.
    """
    return _LINK_LIMIT * hyperparameters.kernel.length_scale


def choose_neighbours(rows: Array, targets: Array, count: int, limit: float) -> tuple[Array, Array]:
    """For the target rows: sets (m, count + 1) that end with the target, and which are present.

    Each takes its predecessors and the nearest earlier anchors that it may be linked to.
    """
    sets = np.repeat(targets[:, None], count + 1, axis=1)
    present = np.zeros((len(targets), count), bool)
    before = targets[:, None] - np.arange(PREDECESSORS, 0, -1)
    sets[:, -1 - PREDECESSORS : -1] = np.maximum(before, 0)
    present[:, -PREDECESSORS:] = (before >= 0) & may_link(
        rows, targets, np.maximum(before, 0), limit
    )

    anchors, positions = np.flatnonzero(rows["anchor"]), rows["pose"][:, :2]
    wanted, start = count - PREDECESSORS, 0
    while start < len(targets):
        # A tree that holds few rows from after its targets finds mostly earlier ones.
        block = slice(start, start + max(128, min(start // 4, 1024)))
        start, own = block.stop, targets[block]
        known = anchors[anchors < own[-1]]
        if not len(known):
            continue
        found = cKDTree(positions[known]).query(
            positions[own], 3 * wanted, distance_upper_bound=REACH
        )[1]
        near = known[np.minimum(found, len(known) - 1)]
        usable = (found < len(known)) & (near < own[:, None] - PREDECESSORS)
        usable &= may_link(rows, own, near, limit)
        first = np.argsort(~usable, axis=1, kind="stable")[:, :wanted]
        sets[block, :wanted] = np.take_along_axis(near, first, axis=1)
        present[block, :wanted] = np.take_along_axis(usable, first, axis=1)
    sets[:, :-1] = np.where(present, sets[:, :-1], targets[:, None])
    return sets, present


def may_link(rows: Array, targets: Array, others: Array, limit: float) -> Array:
    """Whether each target (m,) may be compared with each of its other rows (m, c)."""
    placed = rows["placed"]
    certain = relative_deviation(rows, targets[:, None], others) < limit
    return certain & rows["valid"][others] & (placed[targets, None] == placed[others])
