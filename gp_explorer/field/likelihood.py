"""How probable a reading is, given its neighbours."""

from typing import NamedTuple

import numpy as np

from gp_explorer.arrays import Array
from gp_explorer.field.kernels import Hyperparameters
from gp_explorer.field.predictor import Predictor

DEGREES_OF_FREEDOM = 5.0  # of Student's t


def surprise(squared_error: Array, variance: Array | float) -> Array:
    """Negative log-density of a 3-vector under Student's t, up to a constant."""
    scaled = squared_error / (DEGREES_OF_FREEDOM * variance)
    return (DEGREES_OF_FREEDOM + 3) / 2 * np.log1p(scaled) + 1.5 * np.log(variance)


class Innovation(NamedTuple):
    """A batch of readings, each less its prediction."""

    error: Array  # (..., 3), µT
    variance: Array  # (...), of each component, µT²
    roughness: Array  # (...), the factor by which the neighbours raised the variance
    contrast: Array  # (..., k + 1), see `Predictor.contrast`

    def surprise(self) -> Array:
        """Negative log-likelihood (...)."""
        return surprise(np.einsum("...c,...c", self.error, self.error), self.variance)


def innovation(
    hyperparameters: Hyperparameters,
    sites: Array,
    anomalies: Array,
    travel: Array,
    present: Array | None = None,
) -> Innovation:
    """Compare the last of k + 1 anomalies (..., k + 1, 3) with what the others predict."""
    predictor = Predictor(hyperparameters, sites, travel, present)
    return compare(predictor, anomalies[..., :-1, :], anomalies[..., -1, :])


def compare(predictor: Predictor, known: Array, measured: Array) -> Innovation:
    """Compare anomalies (..., 3) with what their neighbours' (..., k, 3) predict.

    Real fields are rough near steel and smooth elsewhere. As in a Student-t process, the variance
    grows with the neighbours' own Mahalanobis distance.
    """
    distance = (known * predictor.solve(known)).sum(axis=(-2, -1))
    prior = predictor.hyperparameters.evenness
    roughness = (prior + distance) / (prior + 3 * predictor.count)
    error = measured - predictor.mean(known)
    return Innovation(error, predictor.variance * roughness, roughness, predictor.contrast)
