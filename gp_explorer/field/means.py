"""Mean functions: what is expected of the field before any reading."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.interpolate import RectBivariateSpline

from gp_explorer.arrays import Array
from gp_explorer.errors import GpExplorerError
from gp_explorer.field.map import FieldMap


class Mean(Protocol):
    """A smooth function of position."""

    def __call__(self, points: Array) -> Array:
        """The values (..., 3) at points (..., 2), µT."""

    def gradient(self, points: Array) -> Array:
        """Their derivatives (..., 3, 2), µT/m."""


@dataclass(frozen=True)
class LinearMean:
    """`offset + slope @ x`. A slope (2,) serves all three components; (3, 2) gives each its own."""

    slope: Array  # µT/m
    offset: Array | float = 0.0  # µT

    def __call__(self, points: Array) -> Array:
        return self.offset + points @ np.broadcast_to(self.slope, (3, 2)).T

    def gradient(self, points: Array) -> Array:
        return np.broadcast_to(self.slope, (*points.shape[:-1], 3, 2))


def constant_mean(value: Array | float = 0.0) -> Mean:
    """The same field everywhere."""
    return LinearMean(np.zeros(2), value)


@dataclass(frozen=True)
class SineMean:
    """`amplitude * (sin(wavenumber * x) + sin(wavenumber * y))` in each component."""

    amplitude: float  # µT
    wavenumber: float  # rad/m

    def __call__(self, points: Array) -> Array:
        total = self.amplitude * np.sin(self.wavenumber * points).sum(axis=-1, keepdims=True)
        return np.repeat(total, 3, axis=-1)

    def gradient(self, points: Array) -> Array:
        slope = self.amplitude * self.wavenumber * np.cos(self.wavenumber * points)
        return np.repeat(slope[..., None, :], 3, axis=-2)


@dataclass(frozen=True)
class FunctionMean:
    """A user's own function from points (n, 2) to values (n, 3), differentiated numerically."""

    function: Callable[[Array], Array]
    step: float = 1e-4  # m

    def __call__(self, points: Array) -> Array:
        return np.reshape(self.function(points.reshape(-1, 2)), (*points.shape[:-1], 3))

    def gradient(self, points: Array) -> Array:
        changes = [self(points + step) - self(points - step) for step in self.step * np.eye(2)]
        return np.stack(changes, axis=-1) / (2 * self.step)


def map_mean(field_map: FieldMap) -> Mean:
    """An earlier map as the mean. A spline removes the steps where its neighbour sets change."""
    if not len(field_map.sites):
        raise GpExplorerError("a map without readings cannot serve as a mean function")
    length_scale = field_map.hyperparameters.kernel.length_scale
    low = field_map.sites.min(axis=0) - 3 * length_scale
    high = field_map.sites.max(axis=0) + 3 * length_scale
    x, y = (np.arange(a, b, length_scale / 4) for a, b in zip(low, high, strict=True))
    grid = np.stack(np.meshgrid(x, y, indexing="ij"), axis=-1)
    values = field_map.predict(grid.reshape(-1, 2))[0].T.reshape(3, len(x), len(y))
    splines = [RectBivariateSpline(x, y, component) for component in values]
    return FunctionMean(lambda points: np.column_stack([s.ev(*points.T) for s in splines]))
