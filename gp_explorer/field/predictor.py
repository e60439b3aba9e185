"""The one predictor: a reading from its k neighbours (Vecchia's approximation).

With every earlier reading as a neighbour it is the paper's exact process. It gives the particle
weights, the graph's magnetic factor, the matrix H of Algorithm 1 and the map.
"""

import numpy as np

from gp_explorer.arrays import Array
from gp_explorer.field.kernels import Hyperparameters


class Predictor:
    """Predicts the last of k + 1 sites from the first k, for any batch of such sets.

    Args:
        sites: positions (..., k + 1, 2), m.
        travel: odometer values (..., k + 1) for the track error. Without them that error counts
            as independent noise.
        present: (..., k), false for a neighbour that only pads the batch.
    """

    def __init__(
        self,
        hyperparameters: Hyperparameters,
        sites: Array,
        travel: Array | None = None,
        present: Array | None = None,
    ) -> None:
        self._kernel = hyperparameters.kernel
        self._sites = sites
        self._field_covariance = self._kernel.matrix(sites, sites)
        noise = np.full(sites.shape[-2], hyperparameters.noise_variance)
        if travel is None:
            covariance = self._field_covariance.copy()
            noise += hyperparameters.track_variance
        else:
            covariance = self._field_covariance + hyperparameters.track_covariance(travel)
        if present is not None:
            # Boundless noise gives a padding neighbour no weight.
            noise = np.tile(noise, (*present.shape[:-1], 1))
            noise[..., :-1][~present] = 1e30
        np.einsum("...ii->...i", covariance)[...] += noise
        self._covariance = covariance
        self._weights: Array | None = None

    def solve(self, values: Array) -> Array:
        """(K + R)⁻¹ times values (..., k, c) at the neighbours."""
        cross = self._covariance[..., :-1, -1:]
        values = np.broadcast_to(values, (*cross.shape[:-1], values.shape[-1]))
        # The weights ride along, because the factorisation is most of the cost.
        solved = np.linalg.solve(self._covariance[..., :-1, :-1], np.append(values, cross, -1))
        self._weights = solved[..., -1]
        return solved[..., :-1]

    @property
    def weights(self) -> Array:
        """The vector kᵀ(K + R)⁻¹ of equation 25, (..., k)."""
        if self._weights is None:
            self.solve(np.empty(0))
        assert self._weights is not None
        return self._weights

    @property
    def contrast(self) -> Array:
        """(-weights, 1), (..., k + 1): turns the values at all sites into the prediction error."""
        return np.append(-self.weights, np.ones_like(self._covariance[..., 0, :1]), -1)

    @property
    def variance(self) -> Array:
        """Of a reading at the last site, its noise included: (...), µT²."""
        return np.einsum("...k,...k", self.contrast, self._covariance[..., -1])

    def mean(self, anomalies: Array) -> Array:
        """Equation 25 without the mean function: anomalies (..., k, c) give (..., c)."""
        return (self.weights[..., None, :] @ anomalies)[..., 0, :]

    def site_jacobian(self, anomalies: Array) -> Array:
        """The derivative of `mean` by all k + 1 sites, anomalies held fixed: (..., c, k + 1, 2).

        With u the contrast and v = ((K + R)⁻¹ y, 0), the paper's three terms are uᵀ dC v,
        where C is the covariance of all k + 1 sites.
        """
        solved = self.solve(anomalies)
        u = self.contrast[..., None]
        v = np.append(solved, np.zeros((*solved.shape[:-2], 1, solved.shape[-1])), -2)
        slope = 2 * self._kernel.slope(self._field_covariance)
        by_axis = []
        for coordinate in np.moveaxis(self._sites, -1, 0):
            gradient = slope * (coordinate[..., :, None] - coordinate[..., None, :])
            by_axis.append(u * (gradient @ v) + v * (gradient @ u))
        return np.swapaxes(np.stack(by_axis, axis=-1), -3, -2)
