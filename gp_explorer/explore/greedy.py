"""The ideal greedy sampler: sensor placement, with exact positions."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gp_explorer.arrays import Array
from gp_explorer.errors import GpExplorerError
from gp_explorer.explore.criteria import reading_covariance, reading_noise, site_increments
from gp_explorer.field.kernels import Hyperparameters, squared_distances

CRITERIA = ("replicated", "entropy", "unvisited")
MAX_UNVISITED_SITES = 12_000  # equation 6 needs the inverse of the sites' whole covariance
MAX_FACTOR_SIZE = 250_000_000  # sites times choices: 2 GB


@dataclass(frozen=True)
class Placement:
    """Sites in the order chosen."""

    indices: Array  # (k,)
    increments: Array  # (k,), the paper's δ* at each step, nats


class _Diagonal:
    """The diagonal of a matrix as rows are conditioned on, by a growing Cholesky factor."""

    def __init__(self, row: Callable[[int], Array], diagonal: Array, count: int) -> None:
        self.values = diagonal
        self._row = row
        self._factor = np.empty((count, len(diagonal)))
        self._size = 0

    def condition(self, index: int, noise: float) -> None:
        factor = self._factor[: self._size]
        row = self._row(index) - factor[:, index] @ factor
        row /= np.sqrt(row[index] + noise)
        self._factor[self._size] = row
        self._size += 1
        self.values -= row * row


def greedy_placement(
    hyperparameters: Hyperparameters, sites: Array, count: int, criterion: str = "replicated"
) -> Placement:
    """Choose `count` of the sites (n, 2), each time the one that adds most.

    Args:
        criterion: `replicated` (equation 15; a site may be chosen again), `entropy` (3) or
            `unvisited` (6). A step costs O(n k), after one O(n³) inverse for `unvisited`.
    """
    _check(len(sites), count, criterion)
    kernel, noise = hyperparameters.kernel, reading_noise(hyperparameters)
    sites = np.asfortranarray(sites)
    variance = _Diagonal(
        lambda index: kernel(squared_distances(sites[index, None], sites)[0]),
        np.full(len(sites), float(kernel.variance)),
        count,
    )
    if criterion == "unvisited":
        # Dropping a site from the unvisited ones is a Schur complement of their precision.
        inverse = np.linalg.inv(reading_covariance(hyperparameters, sites))
        precision = _Diagonal(inverse.__getitem__, inverse.diagonal().copy(), count)
    indices, scores = np.empty(count, dtype=int), np.empty(count)
    for step in range(count):
        score = variance.values
        if criterion != "replicated":
            score = (score + noise) * (precision.values if criterion == "unvisited" else 1)
            score[indices[:step]] = -np.inf
        indices[step] = best = int(score.argmax())
        scores[step] = score[best]
        variance.condition(best, noise)
        if criterion == "unvisited":
            precision.condition(best, 0.0)
    if criterion == "replicated":
        return Placement(indices, site_increments(hyperparameters, scores))
    return Placement(indices, 0.5 * np.log(scores * (2 * np.pi * np.e) ** (criterion == "entropy")))


def _check(sites: int, count: int, criterion: str) -> None:
    if criterion not in CRITERIA:
        raise GpExplorerError(f"criterion must be one of {', '.join(CRITERIA)}, not {criterion!r}")
    if count < 0 or (count > sites and (criterion != "replicated" or not sites)):
        raise GpExplorerError(
            f"cannot choose {count} of {sites} sites by the {criterion} criterion"
        )
    if criterion == "unvisited" and sites > MAX_UNVISITED_SITES:
        raise GpExplorerError(
            f"the unvisited criterion has a limit of {MAX_UNVISITED_SITES:,} sites"
        )
    if sites * count > MAX_FACTOR_SIZE:
        raise GpExplorerError(f"sites times choices exceed the limit of {MAX_FACTOR_SIZE:,}")
