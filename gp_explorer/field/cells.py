"""Points (n, 2) sorted into the squares of a grid with a corner at the origin."""

import numpy as np

from gp_explorer.arrays import Array


def cell_numbers(points: Array, side: float) -> Array:
    """Numbers (n,) that are equal for the points of one square."""
    cells = (points // side).astype(np.int64)
    return cells[:, 0] * 2**31 + cells[:, 1]


def group_by_cell(points: Array, side: float) -> list[Array]:
    """For each square that holds any points, their indices."""
    numbers = cell_numbers(points, side)
    order = np.argsort(numbers, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1) if len(points) else []
