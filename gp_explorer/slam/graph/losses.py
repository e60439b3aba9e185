"""Robust losses, for noise with heavier tails than a Gaussian's.

A loss takes each factor's squared whitened residual s and returns ρ(s), which replaces s in the
cost, and ρ'(s), the factor's weight in the next step. `scale` is in standard deviations.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gp_explorer.arrays import Array

Loss = Callable[[Array], tuple[Array, Array]]


@dataclass(frozen=True)
class Huber:
    """Quadratic up to `scale` and linear beyond: an outlier's pull is bounded. Convex."""

    scale: float = 1.345

    def __call__(self, squared: Array) -> tuple[Array, Array]:
        weight = self.scale / np.maximum(np.sqrt(squared), self.scale)
        return squared * weight * (2 - weight), weight


@dataclass(frozen=True)
class Cauchy:
    """Logarithmic beyond `scale`. Up to a factor, Student's t with `scale`² degrees of freedom."""

    scale: float = 2.385

    def __call__(self, squared: Array) -> tuple[Array, Array]:
        ratio = squared / self.scale**2
        return self.scale**2 * np.log1p(ratio), 1 / (1 + ratio)


@dataclass(frozen=True)
class GemanMcClure:
    """Bounded by `scale`²: a gross outlier, such as a false loop closure, stops pulling."""

    scale: float = 3.0

    def __call__(self, squared: Array) -> tuple[Array, Array]:
        shrink = 1 / (1 + squared / self.scale**2)
        return squared * shrink, shrink**2
