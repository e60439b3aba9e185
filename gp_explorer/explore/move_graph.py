"""The most probable path under the paper's models, for its experiments of one reading a move.

The paper's motion noise has rank 2, so the unknowns are the actions' errors and not the poses.
"""

import numpy as np
from scipy.linalg import cho_solve, cholesky, solve_triangular
from scipy.linalg.blas import dsyrk
from scipy.sparse import csr_matrix

from gp_explorer.arrays import Array
from gp_explorer.explore.algorithm import Particles
from gp_explorer.explore.paper_models import MotionNoise, ReadingModel, move
from gp_explorer.field.kernels import squared_distances
from gp_explorer.geometry import from_complex, to_complex

NEIGHBOURS = 14
_DEGREES_OF_FREEDOM = 8.0  # of the Student-t loss
_GUESSES = 64
_GUESS_VARIANCE = 0.25  # µT², for the gaps between the guesses and the error of the last pose
_MAX_ITERATIONS = 5
_COST_JITTER = 1.0  # the cost jumps a little whenever a neighbour set changes
_SETTLED = 0.035  # m


class MoveGraph:
    """Smooths the whole path after every move, by Gauss-Newton.

    Attributes:
        path: (k + 1, 3), from the known start.
    """

    def __init__(
        self, model: ReadingModel, motion: MotionNoise, start: Array, reading: Array
    ) -> None:
        self._model, self._motion = model, motion
        self._actions = np.empty((0, 2))
        self._errors = np.empty((0, 2))  # in deviations of the motion noise
        self._root = np.zeros((1, 3, 1))  # of the path's covariance
        self.path = start[None]
        self.readings = reading[None]

    def particles(self, count: int, rng: np.random.Generator) -> Particles:
        """Draws of the newest pose behind the smoothed path, with the graph's covariance."""
        spread = self._root[-1] - self._root[-2:][0]  # an error that the whole map shares is none
        draws = self.path[-1] + rng.standard_normal((count, spread.shape[1])) @ spread.T
        return Particles(self.path[:-1], draws[:, None], np.full(count, 1 / count), self._root)

    def add(self, action: Array, reading: Array, rng: np.random.Generator) -> None:
        """Take in a move and the reading at its end."""
        self._errors = np.vstack([self._errors, self._first_guess(action, reading, rng)])
        self._actions = np.vstack([self._actions, action])
        self.readings = np.vstack([self.readings, reading])
        self._integrate()
        cost, residuals, by_poses = self._linearise()
        for _ in range(_MAX_ITERATIONS):
            path, errors, path_jacobian = self.path, self._errors, self._path_jacobian()
            by_errors = by_poses @ path_jacobian
            factor = cholesky(dsyrk(1.0, by_errors.T) + np.eye(errors.size), check_finite=False)
            gradient = residuals @ by_errors - errors.ravel()
            step = cho_solve((factor, False), gradient, check_finite=False).reshape(-1, 2)
            before = cost
            for share in (1.0, 0.4, 0.1):
                self._errors = errors + share * step
                self._integrate()
                cost, residuals, by_poses = self._linearise()
                if cost < before + _COST_JITTER:
                    break
            if np.abs(self.path - path)[:, :2].max() < _SETTLED:
                break
        root = solve_triangular(factor, path_jacobian.T, trans="T", check_finite=False)
        self._root = root.T.reshape(*self.path.shape, -1)

    def _first_guess(self, action: Array, reading: Array, rng: np.random.Generator) -> Array:
        """The likeliest of many draws, since a long move can end in the wrong basin."""
        errors = rng.standard_normal((_GUESSES, 2))
        ends = move(self.path[-1], action + errors * self._motion.deviations(action))
        near = np.argsort(squared_distances(ends[:, :2], self.path[:, :2]))[:, :NEIGHBOURS]
        poses = np.concatenate([self.path[near], ends[:, None]], axis=1)
        mean, _, variance, _ = self._model.linearise(poses, self.readings[near])
        variance = variance + _GUESS_VARIANCE
        misfit = np.sum((self._model.to_world(reading, np.zeros(())) - mean) ** 2, axis=1)
        return errors[np.argmin(misfit / variance + 3 * np.log(variance) + np.sum(errors**2, 1))]

    def _integrate(self) -> None:
        turns, distances = (self._actions + self._errors * self._motion.deviations(self._actions)).T
        headings = self.path[0, 2] + np.cumsum(turns)
        positions = to_complex(self.path[0]) + np.cumsum(distances * np.exp(1j * headings))
        self.path = np.vstack([self.path[0], from_complex(positions, headings)])

    def _path_jacobian(self) -> Array:
        """The derivative (3 (k + 1), 2k) of the poses by the errors."""
        count, (x, y, heading) = len(self._actions), self.path.T
        later = np.tri(count + 1, count, -1)  # an action moves every later pose
        swing, stretch = (later * part for part in self._motion.deviations(self._actions).T)
        jacobian = np.zeros((count + 1, 3, count, 2))
        jacobian[:, 0, :, 0] = swing * (y[:-1] - y[:, None])
        jacobian[:, 1, :, 0] = swing * (x[:, None] - x[:-1])
        jacobian[:, 2, :, 0] = swing
        jacobian[:, 0, :, 1] = stretch * np.cos(heading[1:])
        jacobian[:, 1, :, 1] = stretch * np.sin(heading[1:])
        return jacobian.reshape(-1, 2 * count)

    def _linearise(self) -> tuple[float, Array, csr_matrix]:
        """The negative log probability, and the readings' whitened residuals and Jacobian.

        Each reading gives a fourth row, for its variance: a close match is a sign of a near site.
        """
        count, points = len(self._actions), self.path[:, :2]
        rows = np.arange(count)[:, None]
        distances = squared_distances(points[1:], points[:-1])
        distances[np.triu_indices(count, 1)] = np.inf  # each reading follows from earlier ones
        near = np.argsort(distances, axis=1)[:, :NEIGHBOURS]
        involved = np.hstack([near, rows + 1])
        found = self._model.linearise(self.path[involved], self.readings[near], near <= rows)
        errors = self._model.to_world(self.readings[1:], np.zeros(count)) - found.mean
        misfit, freedom = np.sum(errors**2, axis=1) / found.variance, _DEGREES_OF_FREEDOM
        costs = 3 * np.log(found.variance) + (freedom + 3) * np.log1p(misfit / freedom)
        weight = (freedom + 3) / (freedom + misfit)
        scale = np.sqrt(weight / found.variance)
        jacobian = np.zeros((count, 4, *found.jacobian.shape[2:]))
        jacobian[:, :3] = found.jacobian * scale[:, None, None, None]
        by_sites = self._model.variance_jacobian(points[involved], found.contrast)
        jacobian[:, 3, :, :2] = 1.5**0.5 * by_sites / found.variance[:, None, None]
        residuals = np.column_stack([errors * scale[:, None], (weight * misfit - 3) / 6**0.5])
        columns = np.broadcast_to(3 * involved[:, None, :, None] + np.arange(3), jacobian.shape)
        starts = np.arange(0, jacobian.size + 1, jacobian[0, 0].size)
        by_poses = csr_matrix((jacobian.ravel(), columns.ravel(), starts))
        return 0.5 * float(costs.sum() + np.sum(self._errors**2)), residuals.ravel(), by_poses
