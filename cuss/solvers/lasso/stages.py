"""What `lasso` and `basis_pursuit` share: their units, and the choice of how to prepare the matrix."""

import math
import threading
from dataclasses import replace

import numpy as np

from cuss.device import Array, is_sparse, namespace, real_dtype, to_backend
from cuss.matrices.operator import Operator
from cuss.metrics import energies
from cuss.solvers.lasso import on_cuda, on_numpy
from cuss.solvers.lasso.groups import Groups
from cuss.solvers.lasso.method import ROUND, Batch, Penalty, Stop
from cuss.solvers.lasso.system import System, deflate, diagonalise, whiten
from cuss.solvers.problem import Problem
from cuss.solvers.result import Result, Status
from cuss.solvers.scaling import normalise

# Limits on min(m, n) for a decomposition: at once, and after the cheaper method has proved slow.
_SMALL = 512
_LARGE = 8192
_MOST_ENTRIES_TO_DENSIFY = 1 << 20
_ROUGH_ITERATIONS = 100  # spent on the nearest equations that have a solution, if the given ones have none


def peaks(y: Array) -> Array:
    """`(signals, 1)`: the largest measurement of each signal, or 1 if all are zero."""
    size = abs(y).max(axis=1)
    return namespace(y).where(size > 0, size, 1).astype(real_dtype(y.dtype))[:, None]


class Stages:
    """A matrix, prepared on demand for all the pieces of a batch."""

    def __init__(
        self, A: Array | Operator, problem: Problem, groups: Groups | None = None, constrained: bool = False
    ) -> None:
        self.xp, (m, n) = problem.xp, A.shape
        # A group shares one scale, or shrinking it has no closed form.
        self.A, scale = normalise(A, groups.mean if groups else None, self.xp, problem.dtype)
        if self.xp is not np and not isinstance(self.A, Operator) and self.A.dtype != problem.dtype:
            self.A = self.A.astype(problem.dtype)  # or CuPy would convert it in every product
        self.unit = float(scale.max())
        self.penalty = Penalty((self.unit / scale).astype(real_dtype(problem.dtype)), groups, constrained)
        self.bytes_per_signal = (
            (10 + 3 * constrained) * n + (14 + 3 * constrained) * m
        ) * problem.dtype.itemsize
        self._prepared: dict[bool, tuple[System, on_numpy.Solver | on_cuda.Solver, Array]] = {}
        self._lock = threading.Lock()

    def solve(self, y: Array, size: Array, lams: Array, stop: Stop) -> Result:
        """Solve in units where `unit` and `size` are 1. `lams` is `(2, signals)`, already in those units."""
        xp = self.xp
        result = self._in_stages(y / size, lams, stop)
        x = result.x
        x *= size
        status = xp.where(xp.isfinite(x).all(axis=1), result.status, Status.DIVERGED.value)
        return Result(x, status.astype(np.int8), result.iterations)

    def _in_stages(self, y: Array, lams: Array, stop: Stop) -> Result:
        """Decompose a large matrix only for signals that have already cost about as much without it."""
        side = min(self.A.shape)
        too_sparse = is_sparse(self.A) and math.prod(self.A.shape) > _MOST_ENTRIES_TO_DENSIFY
        if side > _LARGE or too_sparse or isinstance(self.A, Operator):
            return self._iterate(y, lams, stop, decomposed=False)
        if side <= _SMALL:
            return self._iterate(y, lams, stop, decomposed=True)
        patience = ROUND * (side // (2 * ROUND))
        if stop.max_iter < 2 * patience:
            return self._iterate(y, lams, stop, decomposed=False)
        result = self._iterate(y, lams, replace(stop, max_iter=patience), decomposed=False)
        slow = ~result.converged
        if stop.aim < stop.tol:
            slow |= result.iterations == patience  # their overtime was cut short
        if len(slow := self.xp.flatnonzero(slow)):
            rest = replace(stop, max_iter=stop.max_iter - patience)
            again = self._iterate(y[slow], lams[:, slow], rest, decomposed=True)
            result.x[slow], result.status[slow] = again.x, again.status
            result.iterations[slow] += again.iterations
        return result

    def _prepare(self, decomposed: bool) -> tuple[System, Penalty]:
        xp, penalty = self.xp, self.penalty
        if not decomposed:
            return deflate(self.A, xp), penalty
        if not penalty.constrained:
            return diagonalise(self.A, xp), penalty
        system = whiten(self.A, xp.asarray(penalty.weight), xp)
        return system, replace(penalty, weight=np.ones_like(penalty.weight))

    def _iterate(self, y: Array, lams: Array, stop: Stop, decomposed: bool) -> Result:
        xp = self.xp
        with self._lock:
            if decomposed not in self._prepared:
                system, penalty = self._prepare(decomposed)
                solver = (on_numpy if xp is np else on_cuda).Solver(system, penalty)
                self._prepared[decomposed] = system, solver, xp.asarray(penalty.weight / self.unit)
        system, solver, x_unit = self._prepared[decomposed]

        def run(y: Array, lams: Array, stop: Stop) -> Result:
            result = solver(Batch(*(to_backend(a, xp) for a in (system.rotate(y), lams[0], lams[1]))), stop)
            xp.multiply(result.x, x_unit, out=result.x)
            return result

        if system.unexplained is None:
            return run(y, lams, stop)
        consistent = energies(system.unexplained(y)) <= stop.tol**2 * energies(y)
        result = run(y * consistent[:, None], lams, stop)
        if len(rows := xp.flatnonzero(~consistent)):
            rough = run(y[rows], lams[:, rows], replace(stop, max_iter=min(stop.max_iter, _ROUGH_ITERATIONS)))
            result.x[rows], result.iterations[rows] = rough.x, rough.iterations
            result.status[rows] = Status.STALLED.value
        return result
