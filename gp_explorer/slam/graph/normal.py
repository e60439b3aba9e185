"""Sparse Cholesky factorisation of the normal equations, by the multifrontal method.

scipy has no sparse Cholesky, and its LU is several times slower on a meshed map. Here each block
of unknowns is eliminated in a small dense matrix, its front, which sums the block's own factors
and the updates that earlier blocks left (Liu, SIAM Review 34(1), 1992).
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.linalg import blas, lapack

from gp_explorer.arrays import Array
from gp_explorer.slam.graph.ordering import elimination_blocks


@dataclass(frozen=True)
class _Front:
    own: slice  # the unknowns eliminated here, by their place in the order
    border: Array  # the later unknowns that they touch
    entries: Array  # which entries of J belong here
    cells: Array  # where those go in the front's dense rows of J
    rows: int
    children: list[tuple[int, Array]]  # earlier fronts, and where their borders lie in this one


class Elimination:
    """The plan for factorising JᵀJ, for one pattern of J.

    `columns` holds each batch's unknowns (m, c), with `size` in place of a fixed variable, and
    `heights` its number of residuals a factor.
    """

    def __init__(self, columns: Sequence[Array], heights: Sequence[int], size: int) -> None:
        self.columns, self.heights, self.size = columns, heights, size
        blocks = elimination_blocks(columns, size)
        self._order = np.argsort(blocks, kind="stable")
        self._fronts = self._plan(blocks[self._order])

    def _plan(self, block_at: Array) -> list[_Front]:
        size, count = self.size, block_at[-1] + 1
        place = np.append(np.argsort(self._order), size)
        by_row = [
            np.repeat(place[batch], height, axis=0)
            for batch, height in zip(self.columns, self.heights, strict=True)
        ]
        # A row of J belongs to the front that eliminates the first of its unknowns.
        front_of_row = np.append(block_at, count)[np.concatenate([r.min(axis=1) for r in by_row])]
        widths = np.concatenate([np.full(len(rows), rows.shape[1]) for rows in by_row])
        places, row_starts = np.concatenate([r.ravel() for r in by_row]), widths.cumsum() - widths
        sorted_rows = np.argsort(front_of_row, kind="stable")
        row_bounds = np.searchsorted(front_of_row[sorted_rows], np.arange(count + 1))
        bounds = np.searchsorted(block_at, np.arange(count + 1)).tolist()

        fronts: list[_Front] = []
        waiting: list[list[int]] = [[] for _ in range(count)]
        local = np.empty(size, dtype=np.intp)
        for number, children in enumerate(waiting):
            start, stop = bounds[number : number + 2]
            rows = sorted_rows[row_bounds[number] : row_bounds[number + 1]]
            lengths = widths[rows]
            row = np.repeat(np.arange(len(rows)), lengths)
            entries = np.arange(len(row)) + (row_starts[rows] - lengths.cumsum() + lengths)[row]
            free = places[entries] < size
            row, entries = row[free], entries[free]
            touched = np.concatenate([places[entries], *(fronts[k].border for k in children)])
            border = np.unique(touched[touched >= stop])
            width = stop - start + len(border)
            local[start:stop], local[border] = np.arange(stop - start), range(stop - start, width)
            cells = row * width + local[places[entries]]
            links = [(child, local[fronts[child].border]) for child in children]
            fronts.append(_Front(slice(start, stop), border, entries, cells, len(rows), links))
            if len(border):
                waiting[block_at[border[0]]].append(number)
        return fronts

    def factorize(self, jacobians: Sequence[Array], diagonal: Array) -> Callable[[Array], Array]:
        """The solver of (JᵀJ + diag(diagonal)) x = b, for b of shape (size,) or (size, k)."""
        values = np.concatenate([batch.ravel() for batch in jacobians])
        diagonal = diagonal[self._order]
        updates: dict[int, Array] = {}
        factors = []
        for number, front in enumerate(self._fronts):
            own = front.own.stop - front.own.start
            width = own + len(front.border)
            # Matrices are column-major, and only their lower triangles mean anything.
            if front.rows:
                rows = np.bincount(front.cells, values[front.entries], front.rows * width)
                matrix = blas.dsyrk(1.0, rows.reshape(-1, width).T, lower=True)
            else:
                matrix = np.zeros((width, width), order="F")
            for child, places in front.children:
                spread = np.zeros((len(places), width))
                spread[:, places] = updates.pop(child).T
                matrix.T[places] += spread
            matrix.T.ravel()[: own * (width + 1) : width + 1] += diagonal[front.own]
            corner, failed = lapack.dpotrf(matrix[:own, :own], lower=True)
            if failed:
                raise np.linalg.LinAlgError("the normal equations are not positive definite")
            side = matrix[own:, :own].copy(order="F")
            if len(side):
                side = blas.dtrsm(1.0, corner, side, side=1, lower=1, trans_a=1, overwrite_b=1)
                updates[number] = blas.dsyrk(-1.0, side, 1.0, matrix[own:, own:], lower=True)
            factors.append((front.own, front.border, corner, side))
        return partial(self._solve, factors)

    def _solve(self, factors: list[tuple[slice, Array, Array, Array]], right: Array) -> Array:
        values = right[self._order]
        for own, border, corner, side in factors:
            values[own] = solved = lapack.dtrtrs(corner, values[own], lower=True)[0]
            values[border] -= side @ solved
        for own, border, corner, side in reversed(factors):
            remainder = values[own] - side.T @ values[border]
            values[own] = lapack.dtrtrs(corner, remainder, lower=True, trans=1)[0]
        result = np.empty_like(values)
        result[self._order] = values
        return result
