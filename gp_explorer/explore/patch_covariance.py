"""The exact covariance over a patch of sites, as planned readings are added leg by leg.

It is in single precision, about the patch's middle. The planning model's noise keeps that stable.
"""

from typing import NamedTuple

import numpy as np

from gp_explorer.arrays import Array
from gp_explorer.field.kernels import Hyperparameters
from gp_explorer.field.posterior import Posterior, reading_covariance

_TINY = 1e-12  # products of smaller numbers are subnormal, and slow


class Planned(NamedTuple):
    """r planned readings, for m past readings and n sites. Rays have a further first axis."""

    points: Array  # (r, 2)
    features: Array  # (r, m), theirs given the past
    link: Array  # (r, any), likewise given the readings planned before
    whitener: Array  # (r, r), the inverse root of their covariance given both
    effect: Array  # (r, n), whose squares they take off the sites' variances

    def then(self, rays: "Planned", ray: int, count: int) -> "Planned":
        """With the first readings of a ray added. A triangular factor's first rows serve them."""
        points, features, link, own, effect = (part[ray, :count] for part in rays)
        own, above = own[:, :count], np.zeros((len(self.points), count), np.float32)
        return Planned(
            np.vstack([self.points, points]),
            np.vstack([self.features, features]),
            link[:0],
            np.block([[self.whitener, above], [-own @ link @ self.whitener, own]]),
            np.vstack([self.effect, effect]),
        )


class PatchCovariance:
    """The field at sites (n, 2), given readings at the `past` points (m, 2).

    Attributes:
        variance: (n,), µT².
        nothing: a plan without readings.
    """

    def __init__(self, model: Hyperparameters, sites: Array, past: Array) -> None:
        self._model, self._middle, self._sites, self._past = model, sites.mean(axis=0), sites, past
        whitener = Posterior(model, past).whiten(np.eye(len(past))).T
        self._whitener = (whitener * (np.abs(whitener) > _TINY)).astype(np.float32)
        self._features = self._covariance(sites, past) @ self._whitener
        self.variance = model.kernel.variance - np.sum(self._features**2, axis=1)
        widths = 2, len(past), 0, 0, len(sites)
        self.nothing = Planned(*(np.empty((0, width), np.float32) for width in widths))

    def rays(self, plan: Planned, points: Array) -> Planned:
        """Extend a plan's Cholesky factor by each ray's points (rays, stops, 2)."""
        flat, shape = points.reshape(-1, 2), (*points.shape[:2], -1)
        features = self._covariance(flat, self._past) @ self._whitener
        link = (self._covariance(flat, plan.points) - features @ plan.features.T) @ plan.whitener.T
        cross = self._covariance(flat, self._sites)
        cross -= features @ self._features.T + link @ plan.effect
        known = np.hstack([features, link]).reshape(shape)
        covariance = reading_covariance(self._model, points) - known @ known.swapaxes(1, 2)
        whitener = np.linalg.inv(np.linalg.cholesky(covariance)).astype(np.float32)
        features, link = np.split(known, [len(self._past)], axis=2)
        return Planned(points, features, link, whitener, whitener @ cross.reshape(shape))

    def _covariance(self, one: Array, other: Array) -> Array:
        a, b = ((points - self._middle).astype(np.float32) for points in (one, other))
        squared = -2 * a @ b.T
        squared += np.sum(a * a, axis=1)[:, None]
        squared += np.sum(b * b, axis=1)
        return self._model.kernel(squared) + _TINY
