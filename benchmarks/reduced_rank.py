"""The baseline: a reduced-rank particle filter, after Kok and Solin (2018).

Each particle holds a Gaussian over the weights of m Laplace eigenfunctions and a constant. Every
choice favours its speed: the three components share one covariance (their curl-free model needs a
rank-3 update), it is single precision, BLAS updates one triangle in place, and resampling copies
only the duplicates.
"""

import numpy as np
from scipy.linalg import blas

from gp_explorer.arrays import Array
from gp_explorer.geometry import compose, mean_pose, rotate

_MARGIN = 1.0  # m; the basis vanishes at its domain's edge
_MEAN_DEVIATION = 5.0  # µT, of the constant about the first reading


class ReducedRankFilter:
    """For a field with the covariance deviation² exp(-d²/l²), on a square about the origin.

    It keeps the frequencies below `cutoff`/l, which leaves out exp(-cutoff²/4) of the variance.
    """

    def __init__(
        self,
        side: float,
        deviation: float,
        length_scale: float,
        cutoff: float,
        noise: float,
        particles: int,
        rng: np.random.Generator,
    ) -> None:
        self._half, self._rng = side / 2 + _MARGIN, rng
        spacing = np.pi / (2 * self._half)
        self._frequencies = np.arange(spacing, cutoff / length_scale, spacing)
        squares = (self._frequencies[:, None] ** 2 + self._frequencies**2) * length_scale**2
        self._kept = np.nonzero(squares < cutoff**2)
        spectrum = np.pi * (deviation * length_scale) ** 2 * np.exp(-squares[self._kept] / 4)
        prior = np.diag(np.append(spectrum, _MEAN_DEVIATION**2)).astype(np.float32)
        self.size = len(prior)
        self._noise_variance = noise**2 + deviation**2 * np.exp(-(cutoff**2) / 4)
        self._covariances = np.tile(prior, (particles, 1, 1))
        self._means = np.zeros((particles, self.size, 3), np.float32)
        self._poses, self._weights = np.zeros((particles, 3)), np.full(particles, 1 / particles)

    def step(self, motion: Array, motion_deviation: Array, reading: Array) -> Array:
        """Move by an odometry increment, take in a reading, and return the mean pose."""
        if 1 / (self._weights @ self._weights) < len(self._weights) / 2:
            self._resample()
        self._poses = compose(
            self._poses, self._rng.normal(motion, motion_deviation, self._poses.shape)
        )
        waves = np.sin((self._poses[:, :2, None] + self._half) * self._frequencies)
        basis = np.ones((len(waves), self.size), np.float32)
        basis[:, :-1] = waves[:, 0, self._kept[0]] * waves[:, 1, self._kept[1]] / self._half
        field = rotate(np.tile(reading, (len(basis), 1)), self._poses[:, 2])
        if not self._means[0, -1].any():
            self._means[:, -1] = field

        # One particle at a time keeps its covariance in the cache from the product to the update.
        gains, variances = np.empty_like(basis), np.empty(len(basis))
        for particle, (covariance, row) in enumerate(zip(self._covariances, basis, strict=True)):
            gains[particle] = gain = blas.ssymv(1, covariance.T, row)
            variances[particle] = variance = row @ gain + self._noise_variance
            blas.ssyr(-1 / variance, gain, a=covariance.T, overwrite_a=True)
        errors = field - (basis[:, None] @ self._means)[:, 0]
        self._means += gains[..., None] * (errors / variances[:, None]).astype(np.float32)[:, None]
        costs = (np.sum(errors**2, axis=1) / variances + 3 * np.log(variances)) / 2
        weights = self._weights * np.exp(costs.min() - costs) + 1e-300
        self._weights = weights / weights.sum()
        return mean_pose(self._poses, self._weights)

    def _resample(self) -> None:
        count = len(self._weights)
        edges = np.floor(np.cumsum(self._weights)[:-1] * count + self._rng.random()).astype(int)
        copies = np.diff(edges.clip(0, count), prepend=0, append=count)
        parents = np.repeat(np.arange(count), np.maximum(copies - 1, 0))
        for vacancy, parent in zip(np.flatnonzero(copies == 0), parents, strict=True):
            for state in (self._covariances, self._means, self._poses):
                state[vacancy] = state[parent]
        self._weights = np.full(count, 1 / count)
