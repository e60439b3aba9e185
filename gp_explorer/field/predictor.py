"""The one predictor: a reading from its k neighbours (Vecchia's approximation).

With every earlier reading as a neighbour it is the paper's exact process. It gives the particle
weights, the graph's magnetic factor, the matrix H of Algorithm 1 and the map.
"""

import numpy as np

from gp_explorer.arrays import Array
from gp_explorer.field.kernels import Hyperparameters

_BOUNDLESS_NOISE = 1e30  # leaves a neighbour no weight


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
        noise = hyperparameters.noise_variance
        if travel is None:
            self._covariance = self._field_covariance.copy()
            noise += hyperparameters.track_variance
        else:
            self._covariance = self._field_covariance + hyperparameters.track_covariance(travel)
        diagonal = np.einsum("...ii->...i", self._covariance)
        diagonal += noise
        if present is not None:
            diagonal[..., :-1] += _BOUNDLESS_NOISE * ~present
        self._contrast: Array | None = None
        self._last_solve: tuple[Array, Array] | None = None

    def solve(self, values: Array) -> Array:
        """(K + R)⁻¹ times values (..., k, c) at the neighbours."""
        if self._last_solve is None or self._last_solve[0] is not values:
            # The weights ride along, because the factorisation is most of the cost.
            right = np.empty((*self._covariance.shape[:-1], values.shape[-1] + 1))[..., :-1, :]
            right[..., :-1], right[..., -1] = values, self._covariance[..., :-1, -1]
            solved = np.linalg.solve(self._covariance[..., :-1, :-1], right)
            self._contrast = np.ones(self._covariance.shape[:-1])
            self._contrast[..., :-1] = -solved[..., -1]
            self._last_solve = (values, solved[..., :-1])
        return self._last_solve[1]

    @property
    def contrast(self) -> Array:
        """(-weights, 1), (..., k + 1): turns the values at all sites into the prediction error."""
        if self._contrast is None:
            self.solve(np.empty(0))
        assert self._contrast is not None
        return self._contrast

    @property
    def weights(self) -> Array:
        """The vector kᵀ(K + R)⁻¹ of equation 25, (..., k)."""
        return -self.contrast[..., :-1]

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
        both = np.zeros((*self.contrast.shape, solved.shape[-1] + 1))
        both[..., :-1, :-1], both[..., -1] = solved, self.contrast
        v, u = both[..., :-1], both[..., -1:]
        slope = self._kernel.slope(self._field_covariance)
        pulled = slope @ both
        jacobian = np.empty((*v.shape, 2))
        for axis in range(2):
            # dC/dxᵢ holds 2 slopeᵢⱼ (xᵢ - xⱼ) in its row and column i.
            x = (self._sites[..., axis] - self._sites[..., -1:, axis])[..., None]
            moved = 2 * (x * pulled - slope @ (x * both))
            jacobian[..., axis] = u * moved[..., :-1] + v * moved[..., -1:]
        return jacobian.swapaxes(-3, -2)
