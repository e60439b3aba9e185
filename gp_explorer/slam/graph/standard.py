"""The usual factors of planar localisation. Poses are (x, y, heading).

Each takes the noise keywords of `Factors`: `deviation`, `covariance` and `loss`.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gp_explorer.arrays import Array
from gp_explorer.geometry import between, from_complex, pose_difference, rotate, wrap_angle
from gp_explorer.slam.graph.factor import Factors


class LinearFactors(Factors):
    """Measurements z (m, r) of A x, with A (r, c) or (m, r, c).

    `angular` (r,) marks the residuals that are angles, and so wrap.
    """

    def __init__(
        self,
        indices: ArrayLike,
        matrix: ArrayLike,
        measured: ArrayLike,
        angular: ArrayLike = False,
        **noise: Any,
    ) -> None:
        super().__init__(indices, **noise)
        matrices = np.atleast_2d(np.asarray(matrix, dtype=float))
        self.matrices = np.broadcast_to(matrices, (len(self.indices), *matrices.shape[-2:]))
        self.measured = np.asarray(measured, dtype=float)
        self.angular = np.broadcast_to(np.asarray(angular, dtype=bool), matrices.shape[-2])
        self.linear = not self.angular.any()

    def linearize(self, values: Array) -> tuple[Array, Array]:
        residuals = np.einsum("mrc,mc->mr", self.matrices, values) - self.measured
        residuals[:, self.angular] = wrap_angle(residuals[:, self.angular])
        return residuals, self.matrices


class Priors(LinearFactors):
    """Unary: the variables (m, d) themselves are measured, as by a position or pose fix."""

    def __init__(
        self, variables: ArrayLike, measured: ArrayLike, angular: ArrayLike = False, **noise: Any
    ) -> None:
        super().__init__(variables, np.eye(np.shape(variables)[-1]), measured, angular, **noise)


class Differences(LinearFactors):
    """Pairwise: `second - first` (m, d) is measured, as by the odometry of a point robot."""

    def __init__(
        self,
        first: ArrayLike,
        second: ArrayLike,
        measured: ArrayLike,
        angular: ArrayLike = False,
        **noise: Any,
    ) -> None:
        identity = np.eye(np.shape(first)[-1])
        matrix = np.hstack([-identity, identity])
        super().__init__(np.hstack([first, second]), matrix, measured, angular, **noise)


class RelativePoses(Factors):
    """Pairwise: `first_T_second` (m, 3) is measured, by odometry or a loop closure.

    The noise is in the first pose's axes.
    """

    def __init__(
        self, first: ArrayLike, second: ArrayLike, measured: ArrayLike, **noise: Any
    ) -> None:
        super().__init__(np.hstack([first, second]), **noise)
        self.measured = np.asarray(measured, dtype=float)

    def residuals(self, values: Array) -> Array:
        return pose_difference(between(values[:, :3], values[:, 3:]), self.measured)

    def linearize(self, values: Array) -> tuple[Array, Array]:
        jacobians = np.zeros((len(values), 3, 6))
        jacobians[:, :2, :5] = _seen_from(values[:, :5])[1]
        jacobians[:, 2, 2], jacobians[:, 2, 5] = -1, 1
        return self.residuals(values), jacobians


class MotionModel(RelativePoses):
    """Pairwise: the robot held the controls (m, 2), speed and turn rate, for the durations (m,)."""

    def __init__(
        self,
        first: ArrayLike,
        second: ArrayLike,
        controls: ArrayLike,
        durations: ArrayLike,
        **noise: Any,
    ) -> None:
        arc, turn = np.atleast_2d(np.asarray(controls, dtype=float)).T * durations
        chord = arc * np.sinc(turn / (2 * np.pi)) * np.exp(0.5j * turn)
        super().__init__(first, second, from_complex(chord, turn), **noise)


class LandmarkSightings(Factors):
    """Over many states: each landmark (m, 2) is seen from k poses (m, k, 3).

    `measured` (m, k, 2) is its position in each pose's own axes. The 2k residuals of a landmark
    share one covariance, so errors that its sightings have in common can be stated.
    """

    def __init__(
        self, poses: ArrayLike, landmarks: ArrayLike, measured: ArrayLike, **noise: Any
    ) -> None:
        count, self.views, _ = np.shape(poses)
        super().__init__(np.hstack([np.reshape(poses, (count, -1)), landmarks]), **noise)
        self.measured = np.asarray(measured, dtype=float)

    def linearize(self, values: Array) -> tuple[Array, Array]:
        count, views = len(values), self.views
        pairs = np.empty((count, views, 5))
        pairs[..., :3], pairs[..., 3:] = values[:, :-2].reshape(-1, views, 3), values[:, None, -2:]
        seen, by_pair = _seen_from(pairs)
        by_poses = np.einsum("mkri,kl->mkrli", by_pair[..., :3], np.eye(views))
        jacobians = np.concatenate([by_poses.reshape(count, views, 2, -1), by_pair[..., 3:]], -1)
        return (seen - self.measured).reshape(count, -1), jacobians.reshape(count, 2 * views, -1)


def _seen_from(pairs: Array) -> tuple[Array, Array]:
    """For pairs (..., 5) of a pose and a point: the point in the pose's axes, and its Jacobian."""
    heading = pairs[..., 2]
    seen = rotate(pairs[..., 3:] - pairs[..., :2], -heading)
    jacobians = np.empty((*heading.shape, 2, 5))
    jacobians[..., 0, 3] = jacobians[..., 1, 4] = np.cos(heading)
    jacobians[..., 0, 4] = np.sin(heading)
    jacobians[..., 1, 3] = -jacobians[..., 0, 4]
    jacobians[..., :2] = -jacobians[..., 3:]
    jacobians[..., 0, 2], jacobians[..., 1, 2] = seen[..., 1], -seen[..., 0]
    return seen, jacobians
