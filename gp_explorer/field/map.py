"""The field's mean and deviation anywhere, from readings at known positions."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import cKDTree

from gp_explorer.arrays import Array
from gp_explorer.errors import GpExplorerError
from gp_explorer.field.kernels import Hyperparameters
from gp_explorer.field.predictor import Predictor

NEIGHBOURS = 24
MAX_GRID_CELLS = 25_000_000
_BATCH = 256  # keeps the batched matrices in the processor's cache


@dataclass(frozen=True)
class FieldGrid:
    """The map on those cells of a regular grid that lie near a reading."""

    points: Array  # (n, 2), m, whole multiples of the resolution
    mean: Array  # (n, 3), µT
    deviation: Array  # (n,), µT, of each component
    resolution: float  # m


@dataclass(frozen=True)
class FieldMap:
    """Three Gaussian processes about a constant mean, in the map's frame."""

    sites: Array  # (n, 2), m
    values: Array  # (n, 3), µT
    mean_field: Array  # (3,), µT
    hyperparameters: Hyperparameters

    @cached_property
    def tree(self) -> cKDTree:
        """The spatial index of the sites."""
        return cKDTree(self.sites)

    def predict(self, points: Array) -> tuple[Array, Array]:
        """The field's mean (n, 3) and deviation (n,) at points (n, 2), without reading noise."""
        hyperparameters = self.hyperparameters
        mean = np.tile(self.mean_field, (len(points), 1))
        variance = np.full(len(points), hyperparameters.kernel.variance)
        count = min(NEIGHBOURS, len(self.sites))
        for start in range(0, len(points) if count else 0, _BATCH):
            batch = slice(start, start + _BATCH)
            near = self.tree.query(points[batch], np.arange(1, count + 1))[1]
            predictor = Predictor(
                hyperparameters, np.hstack([self.sites[near], points[batch, None]])
            )
            mean[batch] += predictor.mean(self.values[near] - self.mean_field)
            variance[batch] = (
                predictor.variance - hyperparameters.noise_variance - hyperparameters.track_variance
            )
        return mean, np.sqrt(np.maximum(variance, 0))

    def grid(self, resolution: float = 0.1, reach: float = 1.0) -> FieldGrid:
        """The map on every cell within `reach` metres of a reading."""
        if not len(self.sites):
            return FieldGrid(np.empty((0, 2)), np.empty((0, 3)), np.empty(0), resolution)
        low = np.floor((self.sites.min(axis=0) - reach) / resolution)
        high = np.ceil((self.sites.max(axis=0) + reach) / resolution) + 1
        if np.prod(high - low) > MAX_GRID_CELLS:
            width, height = (high - low) * resolution
            raise GpExplorerError(
                f"a {width:.0f} m by {height:.0f} m map at {resolution:g} m exceeds the limit of "
                f"{MAX_GRID_CELLS:,} cells; choose a coarser resolution"
            )
        points = np.mgrid[low[0] : high[0], low[1] : high[1]].reshape(2, -1).T * resolution
        points = points[np.isfinite(self.tree.query(points, distance_upper_bound=reach)[0])]
        return FieldGrid(points, *self.predict(points), resolution)
