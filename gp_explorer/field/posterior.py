"""The exact Gaussian process, for many points that share one set of readings."""

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.spatial.distance import cdist

from gp_explorer.arrays import Array
from gp_explorer.field.kernels import Hyperparameters


def reading_noise(hyperparameters: Hyperparameters) -> float:
    """The variance of the paper's W: all of a reading that is not the field, µT²."""
    return hyperparameters.noise_variance + hyperparameters.track_variance


def field_covariance(hyperparameters: Hyperparameters, a: Array, b: Array) -> Array:
    """K between two large sets of points, (n, 2) and (m, 2)."""
    return hyperparameters.kernel(cdist(a, b, "sqeuclidean"))


def reading_covariance(hyperparameters: Hyperparameters, points: Array) -> Array:
    """K + R among readings at points (..., n, 2)."""
    noise = reading_noise(hyperparameters) * np.eye(points.shape[-2])
    return hyperparameters.kernel.matrix(points, points) + noise


class Posterior:
    """The field given readings at fixed points (m, 2). `noise` overrides their variances (m,)."""

    def __init__(
        self, hyperparameters: Hyperparameters, points: Array, noise: Array | None = None
    ) -> None:
        self.hyperparameters = hyperparameters
        self._points = points
        covariance = field_covariance(hyperparameters, points, points)
        covariance.flat[:: len(points) + 1] += (
            reading_noise(hyperparameters) if noise is None else noise
        )
        self._root = cholesky(covariance, lower=True, check_finite=False) if len(points) else None

    def whiten(self, columns: Array) -> Array:
        """L⁻¹ times columns (m, c), where L Lᵀ = K + R."""
        if self._root is None or not columns.size:
            return columns
        return solve_triangular(self._root, columns, lower=True, check_finite=False)

    def features(self, points: Array) -> Array:
        """Vectors (..., m) whose products are what the readings take off the covariance (19)."""
        cross = field_covariance(self.hyperparameters, points.reshape(-1, 2), self._points)
        return self.whiten(cross.T).T.reshape(*points.shape[:-1], len(self._points))

    def variance(self, points: Array) -> Array:
        """Of the field at points (..., 2), µT²."""
        return self.hyperparameters.kernel.variance - np.sum(self.features(points) ** 2, axis=-1)

    def mean(self, points: Array, anomalies: Array) -> Array:
        """Equation 25 without the mean function, from the readings' anomalies (m, c)."""
        return self.features(points) @ self.whiten(anomalies)
