"""How the iteration is set up for a matrix: its units, whether to decompose it, and which code runs."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from cuss.device import Array, is_sparse, namespace, real_dtype, to_backend
from cuss.device.threads import Lock
from cuss.matrices.operator import Operator
from cuss.metrics import energies
from cuss.solvers.lasso import on_numpy, resident, streaming
from cuss.solvers.lasso.groups import Groups
from cuss.solvers.lasso.method import LEAST_LAM, ROUND, Batch, Penalty, Stop, most_lam
from cuss.solvers.lasso.system import System, deflate, diagonalise, whiten
from cuss.solvers.problem import Problem
from cuss.solvers.result import Result, Status
from cuss.solvers.scaling import balance_rows, normalise

# Limits on min(m, n) for a decomposition: at once, and after the cheaper method has proved slow.
_SMALL = 512
_LARGE = 8192
_MOST_ENTRIES_TO_DENSIFY = 1 << 20
_ROUGH_ITERATIONS = 100  # spent on the nearest equations that have a solution, if the given ones have none

_Solve = Callable[[Array, np.ndarray, np.ndarray, Stop], Result]
"""From `y`, `lam` and `group_lam` to the result, all in the user's units."""


class Stages:
    """A matrix, prepared on demand for all the pieces of a batch, and for later calls."""

    def __init__(self, problem: Problem, groups: Groups | None, constrained: bool) -> None:
        A, xp, dtype = problem.A, problem.xp, problem.dtype
        self.xp, self.dtype, self.compiled = xp, dtype, problem.device == "cpu"
        self.gains: Array | None = None
        if constrained:
            A, self.gains = balance_rows(A, xp, dtype)
        # A group shares one scale, or shrinking it has no closed form.
        self.A, scale = normalise(A, groups.mean if groups else None, xp, dtype)
        if xp is not np and not isinstance(self.A, Operator) and self.A.dtype != dtype:
            self.A = self.A.astype(dtype)  # or CuPy would convert it in every product
        self.unit = float(scale.max())
        self.penalty = Penalty((self.unit / scale).astype(real_dtype(dtype)), groups, constrained)
        self._prepared: dict[bool, tuple[System, _Solve]] = {}
        self._lock = Lock()

        self.resident: resident.Solver | None = None
        """The kernel that does all that `solve` does, from `balanced` measurements, if there is one."""
        patience = self._patience()
        if self.compiled and not patience and resident.fits(self.A, decomposed=patience == 0):
            system, solver = self._stage(decomposed=patience == 0)
            if isinstance(solver, resident.Solver) and system.unexplained is None:
                self.resident = solver

    def balanced(self, y: Array) -> Array:
        """`y` for the equations as they are scaled here."""
        if self.gains is None:
            return y
        with np.errstate(over="ignore"):  # the signal's status reports it
            return y * self.gains

    def solve(self, y: Array, lam: np.ndarray, group_lam: np.ndarray, stop: Stop) -> Result:
        """Decompose a large matrix only for signals that have already cost about as much without it."""
        xp, y, patience = self.xp, self.balanced(y), self._patience()
        if not patience or stop.max_iter < 2 * patience:
            return self._iterate(y, lam, group_lam, stop, decomposed=patience == 0)
        result = self._iterate(y, lam, group_lam, stop._replace(max_iter=patience), decomposed=False)
        slow = ~result.converged
        if stop.aim < stop.tol:
            slow |= result.iterations == patience  # their overtime was cut short
        if len(slow := xp.flatnonzero(slow)):
            rest, rows = stop._replace(max_iter=stop.max_iter - patience), to_backend(slow, np)
            again = self._iterate(y[slow], lam[rows], group_lam[rows], rest, decomposed=True)
            result.x[slow], result.status[slow] = again.x, again.status
            result.iterations[slow] += again.iterations
        return result

    def _patience(self) -> int | None:
        """The iterations before the matrix is decomposed, or None if it never is."""
        side = min(self.A.shape)
        too_sparse = is_sparse(self.A) and math.prod(self.A.shape) > _MOST_ENTRIES_TO_DENSIFY
        if side > _LARGE or too_sparse or isinstance(self.A, Operator):
            return None
        return 0 if side <= _SMALL else ROUND * (side // (2 * ROUND))

    def _iterate(
        self, y: Array, lam: np.ndarray, group_lam: np.ndarray, stop: Stop, decomposed: bool
    ) -> Result:
        system, solve = self._stage(decomposed)
        if system.unexplained is None:
            return solve(y, lam, group_lam, stop)
        even = y / _peaks(y)
        consistent = energies(system.unexplained(even)) <= stop.tol**2 * energies(even)
        result = solve(y * consistent[:, None], lam, group_lam, stop)
        if len(rows := self.xp.flatnonzero(~consistent)):
            on_host = to_backend(rows, np)
            brief = stop._replace(max_iter=min(stop.max_iter, _ROUGH_ITERATIONS))
            rough = solve(y[rows], lam[on_host], group_lam[on_host], brief)
            result.x[rows], result.iterations[rows] = rough.x, rough.iterations
            result.status[rows] = Status.STALLED.value
        return result

    @np.errstate(all="ignore")
    def _stage(self, decomposed: bool) -> tuple[System, _Solve]:
        with self._lock:
            if decomposed not in self._prepared:
                system, penalty = self._system(decomposed)
                self._prepared[decomposed] = system, self._solver(system, penalty)
            return self._prepared[decomposed]

    def _system(self, decomposed: bool) -> tuple[System, Penalty]:
        xp, penalty = self.xp, self.penalty
        if not decomposed:
            return deflate(self.A, xp), penalty
        if not penalty.constrained:
            return diagonalise(self.A, xp), penalty
        system = whiten(self.A, xp.asarray(penalty.weight), xp)
        return system, replace(penalty, weight=np.ones_like(penalty.weight))

    def _solver(self, system: System, penalty: Penalty) -> _Solve:
        if self.compiled and (kernel := resident.solver(self.A, system, penalty, self.unit, self.dtype)):
            return kernel
        in_kernels = (self.compiled or self.xp is not np) and streaming.solver(system, penalty, self.dtype)
        return _in_units(in_kernels or on_numpy.Solver(system, penalty), system, penalty, self.unit)


def _in_units(
    solver: Callable[[Batch, Stop], Result], system: System, penalty: Penalty, unit: float
) -> _Solve:
    """Surrounds `solver` with the change to units where `unit` and the largest measurement are 1."""
    xp = namespace(system.bound)
    x_unit = xp.asarray(penalty.weight / unit)

    def solve(y: Array, lam: np.ndarray, group_lam: np.ndarray, stop: Stop) -> Result:
        size, lams = _peaks(y), np.stack([lam, group_lam])
        scaled = xp.asarray(lams) if penalty.constrained else xp.asarray(lams / unit) / size.T
        scaled = to_backend(xp.clip(scaled, LEAST_LAM, most_lam(y.shape[1], len(x_unit))), xp, size.dtype)
        result = solver(Batch(to_backend(system.rotate(y / size), xp), scaled[0], scaled[1]), stop)
        x = result.x
        x *= x_unit
        x *= size
        status = xp.where(xp.isfinite(x).all(axis=1), result.status, Status.DIVERGED.value)
        return Result(x, status.astype(np.int8), result.iterations)

    return solve


def _peaks(y: Array) -> Array:
    """`(signals, 1)`: the largest measurement of each signal, or 1 if all are zero."""
    size = abs(y).max(axis=1)
    return namespace(y).where(size > 0, size, 1).astype(real_dtype(y.dtype))[:, None]
