"""The paper's sensing criteria, in nats for one field component. All are exact.

`sites` is the paper's V, and `chosen` its A; both are points (n, 2).
"""

import numpy as np

from gp_explorer.arrays import Array
from gp_explorer.field.kernels import Hyperparameters
from gp_explorer.field.posterior import Posterior, reading_covariance, reading_noise

_JITTER = 1e-9  # of the signal's variance; stands for the noiseless F_V, whose matrix is singular


def entropy(hyperparameters: Hyperparameters, chosen: Array) -> float:
    """Equation 3: H(Y_A)."""
    return _gaussian_entropy(reading_covariance(hyperparameters, chosen))


def unvisited_information(hyperparameters: Hyperparameters, sites: Array, chosen: Array) -> float:
    """Equation 5: what readings at some sites tell of the others. Here `chosen` holds indices."""
    parts = sites[chosen], np.delete(sites, chosen, axis=0)
    return sum(entropy(hyperparameters, part) for part in parts) - entropy(hyperparameters, sites)


def replicated_information(hyperparameters: Hyperparameters, sites: Array, chosen: Array) -> float:
    """Equation 12: what readings anywhere, repeats included, tell of the field at the sites."""
    explained = _given_field(hyperparameters, sites, np.empty((0, 2))).features(chosen)
    remaining = reading_covariance(hyperparameters, chosen) - explained @ explained.T
    return entropy(hyperparameters, chosen) - _gaussian_entropy(remaining)


def expected_information(
    hyperparameters: Hyperparameters, sites: Array, paths: Array, weights: Array
) -> float:
    """Equation 22: equation 12 averaged over particles' paths (q, k, 2)."""
    return float(weights @ [replicated_information(hyperparameters, sites, path) for path in paths])


def site_increments(hyperparameters: Hyperparameters, field_variance: Array) -> Array:
    """Equation 15: what a reading at a site adds, from the field's variance left there."""
    return 0.5 * np.log1p(np.maximum(field_variance, 0) / reading_noise(hyperparameters))


def _gaussian_entropy(covariance: Array) -> float:
    return 0.5 * float(np.linalg.slogdet(2 * np.pi * np.e * covariance)[1])


def _given_field(hyperparameters: Hyperparameters, sites: Array, readings: Array) -> Posterior:
    noises = [_JITTER * hyperparameters.kernel.variance, reading_noise(hyperparameters)]
    noise = np.repeat(noises, [len(sites), len(readings)])
    return Posterior(hyperparameters, np.concatenate([sites, readings]), noise)


class _ParticleVariance:
    """A reading's variance given a shared posterior and each particle's own points (q, w, 2)."""

    def __init__(self, shared: Posterior, recent: Array) -> None:
        self._shared, self._recent = shared, recent
        self._features = shared.features(recent)
        covariance = reading_covariance(shared.hyperparameters, recent)
        covariance -= self._features @ self._features.swapaxes(1, 2)
        self._whitener = np.linalg.inv(np.linalg.cholesky(covariance))

    def __call__(self, points: Array) -> Array:
        hyperparameters, features = self._shared.hyperparameters, self._shared.features(points)
        first = slice(len(points))
        cross = hyperparameters.kernel.matrix(self._recent[first], points)
        own = self._whitener[first] @ (cross - self._features[first] @ features.swapaxes(1, 2))
        prior = hyperparameters.kernel.variance + reading_noise(hyperparameters)
        return prior - np.sum(features**2, axis=2) - np.sum(own**2, axis=1)


class ParticleIncrements:
    """Equation 14 for particles that share the points (m, 2) and each have their own (q, w, 2)."""

    def __init__(
        self, hyperparameters: Hyperparameters, sites: Array, shared: Array, recent: Array
    ) -> None:
        self._before = _ParticleVariance(Posterior(hyperparameters, shared), recent)
        self._after = _ParticleVariance(_given_field(hyperparameters, sites, shared), recent)

    def __call__(self, points: Array) -> Array:
        """What one more reading adds (p, a) for the first p particles, at points (p, a, 2)."""
        return 0.5 * np.log(self._before(points) / self._after(points))
