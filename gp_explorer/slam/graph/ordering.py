"""The order in which unknowns are eliminated, cut into blocks that dense algebra handles well."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import depth_first_order
from scipy.sparse.linalg import splu

from gp_explorer.arrays import Array

# What a block costs beside its arithmetic, in multiplications: its calls, and each entry of the
# update that it hands to its parent.
_BLOCK_COST, _ENTRY_COST = 8e5, 30.0
_DENSE_SIZE = 450  # up to here, finding an order costs more than it saves


def elimination_blocks(columns: Sequence[Array], size: int) -> Array:
    """Number each of `size` unknowns by its block, in an order of elimination with little fill.

    `columns` holds each batch's unknowns (m, c), with `size` in place of a fixed variable.
    """
    if size <= _DENSE_SIZE:
        return np.zeros(size, dtype=np.intp)
    widths = np.concatenate([np.full(len(batch), batch.shape[1]) for batch in columns])
    unknowns = np.concatenate([batch.ravel() for batch in columns])
    factors = np.repeat(np.arange(len(widths)), widths)[unknowns < size]
    unknowns = unknowns[unknowns < size]

    # Unknowns with the same factors, such as a pose's three, are ordered as one node.
    signatures = np.bincount(unknowns, np.sin(np.arange(len(widths)) ** 1.5 + 1)[factors], size)
    _, node_of, weights = np.unique(signatures, return_inverse=True, return_counts=True)
    incidence = sparse.csc_matrix(
        (np.ones(len(factors), dtype=bool), (factors, node_of[unknowns])),
        (len(widths), len(weights)),
    )
    # A node that most factors share would make the search quadratic. It belongs last anyway.
    local = np.diff(incidence.indptr) <= max(100, 10 * np.sqrt(len(widths)))
    blocks = np.full(len(weights), len(weights))
    if local.any():
        incidence = incidence[:, local]
        blocks[local] = _blocks_of_nodes(incidence.T @ incidence, weights[local])
    return np.unique(blocks[node_of], return_inverse=True)[1]


def _blocks_of_nodes(adjacency: sparse.spmatrix, weights: Array) -> Array:
    # scipy offers minimum degree only within SuperLU, so factorise a matrix with the nodes'
    # pattern. A Laplacian needs no pivoting, and its fill never cancels.
    count, links = len(weights), adjacency.tocsc().astype(float)
    laplacian = sparse.diags(np.diff(links.indptr) + 1e-6, format="csc") - links
    lu = splu(laplacian, "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True})
    lower, widths = lu.L, np.empty(count)
    widths[lu.perm_c] = weights
    starts = lower.indptr[:-1]
    below = lower.indices > np.repeat(np.arange(count), np.diff(lower.indptr))
    parents = np.minimum.reduceat(np.where(below, lower.indices, count), starts)
    borders = np.add.reduceat(widths[lower.indices] * below, starts)

    # Children before parents, and each subtree in one run, so that few updates wait in memory.
    tree = sparse.csr_matrix((np.ones(count), (parents, np.arange(count))), (count + 1, count + 1))
    rank = np.empty(count + 1, dtype=np.intp)
    rank[depth_first_order(tree, count, return_predecessors=False)[::-1]] = np.arange(count + 1)
    return rank[_merged(parents.tolist(), widths.tolist(), borders.tolist())][lu.perm_c]


def _merged(parents: list[int], widths: list[float], borders: list[float]) -> list[int]:
    """Each node's block, named by its top node. A block joins its parent where that is cheaper."""
    count = len(parents)
    tops, waste = list(range(count)), [0.0] * count
    for node, parent in enumerate(parents):
        if parent < count:
            width, border = widths[node], borders[node]
            grown = widths[parent] + borders[parent]
            wasted = waste[node] + width * (grown - border) * (grown + border + width)
            if wasted < _BLOCK_COST + _ENTRY_COST * border**2:
                tops[node] = parent
                widths[parent] += width
                waste[parent] += wasted
    for node in reversed(range(count)):
        tops[node] = tops[tops[node]]
    return tops
