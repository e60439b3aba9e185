"""Covariance functions, and the hyperparameters that the three field components share."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gp_explorer.arrays import Array

# Each shape is a correlation c(u) of u = d²/l², and its derivative dc/du written in terms of c.
_SHAPES: dict[str, tuple[Callable[[Array], Array], Callable[[Array], Array]]] = {
    "squared_exponential": (lambda u: np.exp(-u), lambda c: -c),
    "rational_quadratic": (lambda u: 1 / (1 + u), lambda c: -c * c),
    "inverse_multiquadric": (lambda u: 1 / np.sqrt(1 + u), lambda c: -0.5 * c * c * c),
}
KERNEL_NAMES = tuple(_SHAPES)


def squared_distances(a: Array, b: Array) -> Array:
    """Between all pairs of points: (..., n, 2) and (..., m, 2) give (..., n, m)."""
    along_x = a[..., :, None, 0] - b[..., None, :, 0]
    along_y = a[..., :, None, 1] - b[..., None, :, 1]
    return along_x * along_x + along_y * along_y


@dataclass(frozen=True)
class Kernel:
    """A stationary covariance. The paper's is `squared_exponential`: σ² exp(-d²/l²)."""

    name: str
    variance: float  # σ², µT²
    length_scale: float  # l, m

    def __call__(self, squared_distance: Array) -> Array:
        return self.variance * _SHAPES[self.name][0](squared_distance / self.length_scale**2)

    def slope(self, covariance: Any) -> Array:
        """The derivative by the squared distance, where the kernel has the given value."""
        derivative = _SHAPES[self.name][1](covariance / self.variance)
        return derivative * (self.variance / self.length_scale**2)

    def matrix(self, a: Array, b: Array) -> Array:
        """Covariances (..., n, m) between two sets of points."""
        return self(squared_distances(a, b))


@dataclass(frozen=True)
class Hyperparameters:
    """A reading is the field, plus an error that varies slowly along the track, plus noise.

    The track error stands for what makes a revisit disagree: tilt, height and sensor drift.
    With `track_variance` zero this is the paper's model.
    """

    kernel: Kernel
    noise_variance: float  # µT²
    track_variance: float = 0.0  # µT²
    track_length: float = 2.0  # m of travel
    evenness: float = 40.0  # the overall amplitude weighs as much as this many local values

    def track_covariance(self, travel: Array) -> Array:
        """The track error's covariance (..., n, n) among readings at odometer values (..., n)."""
        gaps = travel[..., :, None] - travel[..., None, :]
        squared_length = self.track_length**2
        return self.track_variance * squared_length / (squared_length + gaps * gaps)

    def describe(self) -> dict[str, str | float]:
        """The values under the names and in the units of their settings."""
        return {
            "kernel": self.kernel.name,
            "deviation": self.kernel.variance**0.5,
            "length_scale": self.kernel.length_scale,
            "noise": self.noise_variance**0.5,
            "track_error": self.track_variance**0.5,
            "track_length": self.track_length,
        }

    def scaled(self, factor: float) -> "Hyperparameters":
        """With every variance multiplied by a factor."""
        return replace(
            self,
            kernel=replace(self.kernel, variance=factor * self.kernel.variance),
            noise_variance=factor * self.noise_variance,
            track_variance=factor * self.track_variance,
        )

    def with_slack(self, part: float) -> "Hyperparameters":
        """With a track error of at least this part of the field's deviation.

        Passes that do not quite line up then still attract each other.
        """
        least = part**2 * self.kernel.variance
        return replace(self, track_variance=max(self.track_variance, least))

    @property
    def reading_variance(self) -> float:
        """Of a reading about the mean field, far from any other, µT²."""
        return self.kernel.variance + self.track_variance + self.noise_variance
