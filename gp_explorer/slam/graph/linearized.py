"""A graph linearised at one state: whitened residuals e and their Jacobian J."""

from collections.abc import Callable

import numpy as np

from gp_explorer.arrays import Array
from gp_explorer.errors import GpExplorerError
from gp_explorer.slam.graph.normal import Elimination

LEAST_DAMPING = 1e-14  # keeps rounding from making a singular system indefinite
_FLAT = 1e-19  # the relative curvature below which a direction counts as free


class Linearized:
    """Takes each batch's residuals (m, r) and Jacobians (m, r, c), in the plan's order."""

    def __init__(self, plan: Elimination, batches: list[tuple[Array, Array]]) -> None:
        self._plan = plan
        self.jacobians = [jacobians for _, jacobians in batches]
        self.gradient = self.pulled([residuals[..., None] for residuals, _ in batches])[:, 0]
        squares = [np.einsum("mrc,mrc->mc", part, part)[..., None] for part in self.jacobians]
        curvature = self._summed(squares)[:, 0]  # JᵀJ's diagonal
        if not np.isfinite(curvature).all():
            raise GpExplorerError("a factor's Jacobian is not finite")
        self._curvature = np.where(curvature > 0, curvature, 1.0)
        self._solvers: dict[float, Callable[[Array], Array]] = {}

    def solve(self, right: Array, damping: float = LEAST_DAMPING) -> Array:
        """Solve the normal equations, damped by a fraction of their diagonal."""
        tried = damping
        while damping not in self._solvers:
            self._solvers.clear()
            try:
                diagonal = tried * self._curvature
                self._solvers[damping] = self._plan.factorize(self.jacobians, diagonal)
            except np.linalg.LinAlgError:
                tried *= 10
        return self._solvers[damping](right)

    def step(self, damping: float, polish: bool = False) -> Array:
        """The Gauss-Newton step. `polish` adds a round of iterative refinement."""
        step = self.solve(-self.gradient, damping)
        if polish:
            step -= self.solve(self.gradient + self.pulled(self._changes(step))[:, 0], damping)
        return step

    def free_column(self) -> int | None:
        """An unknown that can move, with others, without changing any residual."""
        # Inverse iteration finds the flattest direction. Its curvature is then taken from J and
        # not from JᵀJ, whose rounding cannot tell a free direction from a long chain's weak one.
        curvature = self._curvature
        direction = np.cos(np.arange(len(curvature)) ** 1.5) / np.sqrt(curvature)
        for _ in range(3):
            direction = self.solve(curvature * direction)
            direction /= np.sqrt(curvature @ direction**2)
        if sum(np.sum(change**2) for change in self._changes(direction)) > _FLAT:
            return None
        return int(np.argmax(curvature * direction**2))

    def pulled(self, residuals: list[Array]) -> Array:
        """Jᵀ times s vectors, given by batch as (m, r, s)."""
        pairs = zip(self.jacobians, residuals, strict=True)
        return self._summed([jacobians.swapaxes(1, 2) @ part for jacobians, part in pairs])

    def _changes(self, step: Array) -> list[Array]:
        """J times a step, by batch as (m, r, 1)."""
        padded = np.append(step, 0.0)[:, None]
        pairs = zip(self.jacobians, self._plan.columns, strict=True)
        return [jacobians @ padded[columns] for jacobians, columns in pairs]

    def _summed(self, entries: list[Array]) -> Array:
        """Add up entries (m, c, s) by their unknown."""
        count = entries[0].shape[-1]
        total = np.zeros((self._plan.size + 1) * count)
        for columns, values in zip(self._plan.columns, entries, strict=True):
            cells = columns[..., None] * count + np.arange(count)
            total += np.bincount(cells.ravel(), values.ravel(), len(total))
        return total.reshape(-1, count)[:-1]
