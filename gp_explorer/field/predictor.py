"""The one predictor: a reading from its k neighbours (Vecchia's approximation).

With every earlier reading as a neighbour it is the paper's exact process. It gives the particle
weights, the graph's magnetic factor, the matrix H of Algorithm 1 and the map.
"""

import numpy as np
from scipy.linalg import lapack

from gp_explorer.arrays import Array, inner
from gp_explorer.field.kernels import Hyperparameters

_BOUNDLESS_NOISE = 1e30  # leaves a neighbour no weight


def _solve(matrices: Array, right: Array) -> Array:
    if matrices.ndim == 2 and len(matrices):  # for one small system, numpy's checks cost the most
        return lapack.dgesv(matrices, right)[2]
    return np.linalg.solve(matrices, right)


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
        self.hyperparameters, self._kernel = hyperparameters, hyperparameters.kernel
        size = sites.shape[-2]
        self.count = size - 1 if present is None else present.sum(axis=-1)  # neighbours
        axes = sites.swapaxes(-1, -2).copy()
        self._offsets = axes[..., None] - axes[..., None, :]  # (..., 2, k + 1, k + 1)
        squares = self._offsets * self._offsets
        self._field_covariance = self._kernel(squares[..., 0, :, :] + squares[..., 1, :, :])
        noise = hyperparameters.noise_variance
        if travel is None:
            self._covariance = self._field_covariance.copy()
            noise += hyperparameters.track_variance
        else:
            self._covariance = self._field_covariance + hyperparameters.track_covariance(travel)
        diagonal = self._covariance.reshape(*sites.shape[:-2], size * size)[..., :: size + 1]
        diagonal += noise
        if present is not None:
            diagonal[..., :-1] += _BOUNDLESS_NOISE * ~present
        self._values: Array | None = None  # those of the last solve
        self._solved: Array  # (..., k + 1, c + 1): what it gave, over a zero, beside the contrast

    def solve(self, values: Array) -> Array:
        """(K + R)⁻¹ times values (..., k, c) at the neighbours."""
        if values is not self._values:
            # The weights ride along, because the factorisation is most of the cost.
            solved = np.zeros((*self._covariance.shape[:-1], values.shape[-1] + 1))
            right = solved[..., :-1, :]
            right[..., :-1], right[..., -1] = values, -self._covariance[..., :-1, -1]
            right[...], solved[..., -1, -1] = _solve(self._covariance[..., :-1, :-1], right), 1
            self._values, self._solved = values, solved
        return self._solved[..., :-1, :-1]

    @property
    def contrast(self) -> Array:
        """(-weights, 1), (..., k + 1): turns the values at all sites into the prediction error."""
        if self._values is None:
            self.solve(np.empty(0))
        return self._solved[..., -1]

    @property
    def weights(self) -> Array:
        """The vector kᵀ(K + R)⁻¹ of equation 25, (..., k)."""
        return -self.contrast[..., :-1]

    @property
    def variance(self) -> Array:
        """Of a reading at the last site, its noise included: (...), µT²."""
        return inner(self.contrast, self._covariance[..., -1, :])

    def mean(self, anomalies: Array) -> Array:
        """Equation 25 without the mean function: anomalies (..., k, c) give (..., c)."""
        return (self.weights[..., None, :] @ anomalies)[..., 0, :]

    def site_jacobian(self, anomalies: Array) -> Array:
        """The derivative of `mean` by all k + 1 sites, anomalies held fixed: (..., c, k + 1, 2).

        With u the contrast and v = ((K + R)⁻¹ y, 0), the paper's three terms are uᵀ dC v,
        where C is the covariance of all k + 1 sites.
        """
        self.solve(anomalies)
        both = self._solved[..., None, :, :]
        # dC/dxᵢ holds 2 slopeᵢⱼ (xᵢ - xⱼ) in its row and column i.
        slope = self._kernel.slope(self._field_covariance)
        moved = (slope[..., None, :, :] * self._offsets) @ (2 * both)
        jacobian = both[..., -1:] * moved[..., :-1] + both[..., :-1] * moved[..., -1:]
        return jacobian.swapaxes(-3, -1)
