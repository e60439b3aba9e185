"""The normal equations of a linearised graph."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from gp_explorer.arrays import Array


class Elimination:
    """Factorises JᵀJ + diag(d) for one pattern of J. Column `size` stands for a fixed variable."""

    def __init__(self, columns: Sequence[Array], size: int) -> None:
        self.columns, self.size = columns, size

    def factorize(self, jacobians: Sequence[Array], diagonal: Array) -> Callable[[Array], Array]:
        size = self.size
        matrix = sparse.diags(diagonal)
        for columns, blocks in zip(self.columns, jacobians, strict=True):
            count, rows, width = blocks.shape
            starts = np.arange(count * rows + 1) * width
            entries = (blocks.ravel(), np.repeat(columns, rows, 0).ravel(), starts)
            part = sparse.csr_matrix(entries, (count * rows, size + 1))[:, :size]
            matrix = matrix + part.T @ part
        matrix = matrix.tocsc()
        dense = np.diff(matrix.indptr) > max(1000, size // 8)
        inner, border = np.flatnonzero(~dense), np.flatnonzero(dense)
        lu = splu(
            matrix[inner][:, inner].tocsc(), "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True}
        )
        edge = matrix[:, border].toarray()
        carried = lu.solve(edge[inner])
        corner = edge[border] - edge[inner].T @ carried

        def solve(right: Array) -> Array:
            result = np.empty(right.shape)
            result[border] = np.linalg.solve(corner, right[border] - carried.T @ right[inner])
            result[inner] = lu.solve(right[inner]) - carried @ result[border]
            return result

        return solve
