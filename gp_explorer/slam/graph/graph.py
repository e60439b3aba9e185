"""Variables, factors, and their most probable state."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from gp_explorer.arrays import Array
from gp_explorer.errors import GpExplorerError
from gp_explorer.geometry import wrap_angle
from gp_explorer.slam.graph.factor import Factors
from gp_explorer.slam.graph.normal import Elimination

FactorsT = TypeVar("FactorsT", bound=Factors)

# Damping is a fraction of each unknown's own curvature. The least keeps rounding from making a
# singular system indefinite; at the most, a step is too short to matter.
_LEAST_DAMPING, _FIRST_DAMPING, _MOST_DAMPING = 1e-14, 1e-6, 1e6
# The relative curvature below which a direction counts as free.
_FLAT = 1e-19


class UnconstrainedError(GpExplorerError):
    """Some variables can move without changing any residual."""


@dataclass(frozen=True)
class Solution:
    """How an optimisation ended. The state itself is the graph's."""

    cost: float
    initial_cost: float
    iterations: int
    converged: bool


class FactorGraph:
    """One flat `state` vector, and batches of factors that refer to it by index."""

    def __init__(self) -> None:
        self.state = np.empty(0)
        self.factors: list[Factors] = []
        self._angular = np.empty(0, dtype=bool)
        self._fixed = np.empty(0, dtype=bool)
        self._names: list[tuple[int, str, tuple[int, ...]]] = []  # first index, name, shape
        self._elimination: Elimination | None = None

    def add_variables(
        self,
        initial: ArrayLike,
        angular: ArrayLike = False,
        fixed: ArrayLike = False,
        name: str = "variables",
    ) -> Array:
        """Add variables and return their indices, in the shape of `initial`.

        The masks `angular` and `fixed` broadcast to that shape. `name` appears in errors.
        """
        values = np.asarray(initial, dtype=float)
        if not np.isfinite(values).all():
            raise GpExplorerError(f"the initial values of {name} must be finite")
        start = len(self.state)
        self._names.append((start, name, values.shape))
        self.state = np.append(self.state, values)
        self._angular = np.append(self._angular, np.full(values.shape, angular, dtype=bool))
        self._fixed = np.append(self._fixed, np.full(values.shape, fixed, dtype=bool))
        return np.arange(start, len(self.state)).reshape(values.shape)

    def fix(self, indices: ArrayLike, fixed: bool = True) -> None:
        """Hold variables at their present values, or release them."""
        self._fixed[np.asarray(indices, dtype=np.intp)] = fixed

    def add(self, factors: FactorsT) -> FactorsT:
        """Add a batch of factors, and return it."""
        indices = factors.indices
        if indices.size and not 0 <= indices.min() <= indices.max() < len(self.state):
            raise GpExplorerError(f"{type(factors).__name__} refers to variables not in the graph")
        self.factors.append(factors)
        return factors

    def remove(self, factors: Factors) -> None:
        """Take a batch out again."""
        self.factors.remove(factors)

    def cost(self, state: Array | None = None) -> float:
        """The negative log-posterior up to a constant: half the sum of the (robust) squares."""
        at = self.state if state is None else state
        return float(sum(batch.costs(at).sum() for batch in self._batches()))

    def optimize(self, max_iterations: int = 50, tolerance: float = 1e-6) -> Solution:
        """Move `state` to the most probable one, by Levenberg-Marquardt.

        It stops once a step lowers the cost by less than the fraction `tolerance`. A linear
        Gaussian graph takes one step. The cost never rises.
        """
        cost = initial_cost = self.cost()
        if not np.isfinite(cost):
            raise GpExplorerError("the graph's cost is not finite at its initial state")
        if self._fixed.all():
            return Solution(cost, initial_cost, 0, True)
        one_step = all(batch.linear and batch.loss is None for batch in self._batches())
        damping = _LEAST_DAMPING
        for iteration in range(1, max_iterations + 1):
            system, previous = self._linearized(), cost
            while damping <= _MOST_DAMPING:
                solve = system.factorize(damping)
                if iteration == 1 and damping == _LEAST_DAMPING:
                    self._require_constrained(system, solve)
                step = solve(-system.gradient)
                if one_step:
                    step = system.polished(step, -system.gradient, solve)
                # Shortening a step costs far less than factorising again with more damping.
                fraction, cost = self._advance(step, cost)
                if fraction or -system.gradient @ step / 2 <= tolerance * cost + 1e-20:
                    damping = max(damping / 10, _LEAST_DAMPING) if fraction == 1 else damping
                    break
                damping = max(damping * 100, _FIRST_DAMPING)
            if one_step or previous - cost <= tolerance * previous + 1e-20:
                return Solution(cost, initial_cost, iteration, True)
        return Solution(cost, initial_cost, max_iterations, False)

    def marginal_covariance(self, indices: ArrayLike) -> Array:
        """The joint covariance (..., k, k) of each row of indices (..., k), at `state`.

        Fixed variables have none. The work grows with the number of indices.
        """
        wanted = np.atleast_1d(np.asarray(indices, dtype=np.intp))
        width = wanted.shape[-1]
        covariances = np.zeros((wanted.size // width, width, width))
        if not self._fixed.all():
            system = self._linearized()
            solve = system.factorize(_LEAST_DAMPING)
            self._require_constrained(system, solve)
            columns, size = self._columns()[wanted].reshape(-1, width), len(system.gradient)
            batch = max(1, 96 // width)  # bounds the memory of the right-hand sides
            for start in range(0, len(columns), batch):
                rows = columns[start : start + batch]
                slots = np.arange(rows.size).reshape(rows.shape)
                unit = np.zeros((size + 1, rows.size))
                unit[rows, slots] = 1
                solved = np.vstack([solve(unit[:-1]), np.zeros(rows.size)])
                covariances[start : start + batch] = solved[rows[:, :, None], slots[:, None]]
        return covariances.reshape(*wanted.shape, width)

    def _batches(self) -> list[Factors]:
        return [batch for batch in self.factors if batch.indices.size]

    def _columns(self) -> Array:
        """Each variable's column. All fixed ones share the column after the last."""
        free = ~self._fixed
        return np.where(free, np.cumsum(free) - 1, free.sum())

    def _linearized(self) -> "_System":
        column_of, size = self._columns(), int((~self._fixed).sum())
        columns = [column_of[batch.indices] for batch in self._batches()]
        known = self._elimination
        if not (
            known
            and (known.size, len(known.columns)) == (size, len(columns))
            and all(map(np.array_equal, known.columns, columns))
        ):
            known = self._elimination = Elimination(columns, size)
        return _System(known, [batch.weighted(self.state) for batch in self._batches()])

    def _advance(self, step: Array, cost: float) -> tuple[float, float]:
        """Take the longest part of a step that lowers the cost. Returns the part and the cost."""
        for fraction in (1.0, 0.5, 0.2):
            trial = self.state.copy()
            trial[~self._fixed] += fraction * step
            turned = self._angular & ~self._fixed
            trial[turned] = wrap_angle(trial[turned])
            trial_cost = self.cost(trial)
            if trial_cost < cost:
                self.state = trial
                return fraction, trial_cost
        return 0.0, cost

    def _require_constrained(self, system: "_System", solve: Callable[[Array], Array]) -> None:
        # Inverse iteration finds the flattest direction. Its curvature is then taken from J and
        # not from JᵀJ, whose rounding cannot tell a free direction from a long chain's weak one.
        direction = np.cos(np.arange(len(system.curvature)) ** 1.5) / np.sqrt(system.curvature)
        for _ in range(3):
            direction = solve(system.curvature * direction)
            direction /= np.sqrt(system.curvature @ direction**2)
        if sum(np.sum(change**2) for change in system.changes(direction)) > _FLAT:
            return
        index = np.flatnonzero(~self._fixed)[np.argmax(system.curvature * direction**2)]
        start, name, shape = [entry for entry in self._names if entry[0] <= index][-1]
        place = [int(axis) for axis in np.unravel_index(index - start, shape)]
        raise UnconstrainedError(
            f"the factor graph is not fully constrained: {name}{place} can change at no cost; "
            "add a prior or another factor, or hold a variable fixed"
        )


class _System:
    """The graph linearised at one state: whitened residuals e and their Jacobian J."""

    def __init__(self, elimination: Elimination, batches: list[tuple[Array, Array]]) -> None:
        self._elimination = elimination
        self._jacobians = [jacobians for _, jacobians in batches]
        self.gradient = self._pulled([residuals for residuals, _ in batches])
        curvature = self._summed([np.einsum("mrc,mrc->mc", part, part) for part in self._jacobians])
        if not np.isfinite(curvature).all():
            raise GpExplorerError("a factor's Jacobian is not finite")
        self.curvature = np.where(curvature > 0, curvature, 1.0)  # JᵀJ's diagonal

    def factorize(self, damping: float) -> Callable[[Array], Array]:
        """The solver of the damped normal equations."""
        while True:
            try:
                return self._elimination.factorize(self._jacobians, damping * self.curvature)
            except np.linalg.LinAlgError:  # rounding made a singular system indefinite
                damping *= 10

    def changes(self, step: Array) -> list[Array]:
        """J times a step, by batch."""
        padded = np.append(step, 0.0)
        return [
            np.einsum("mrc,mc->mr", jacobians, padded[columns])
            for jacobians, columns in zip(self._jacobians, self._elimination.columns, strict=True)
        ]

    def polished(self, step: Array, right: Array, solve: Callable[[Array], Array]) -> Array:
        """A solution with the bias of the least damping taken out, by iterative refinement."""
        return step + solve(right - self._pulled(self.changes(step)))

    def _pulled(self, residuals: list[Array]) -> Array:
        """Jᵀ times residuals."""
        pairs = zip(self._jacobians, residuals, strict=True)
        return self._summed([np.einsum("mrc,mr->mc", *pair) for pair in pairs])

    def _summed(self, entries: list[Array]) -> Array:
        total = np.zeros(self._elimination.size + 1)
        for columns, values in zip(self._elimination.columns, entries, strict=True):
            total += np.bincount(columns.ravel(), values.ravel(), len(total))
        return total[:-1]
