"""`lasso`: its arguments, its units, and the choice of how to prepare the matrix."""

import math
import threading
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from cuss.device import Array, checks, is_sparse, real_dtype, to_backend
from cuss.solvers.lasso import cpu, cuda
from cuss.solvers.lasso.groups import Groups
from cuss.solvers.lasso.method import ROUND, Batch, Penalty, Stop
from cuss.solvers.lasso.system import System, deflate, diagonalise, normalise
from cuss.solvers.problem import Problem, Progress
from cuss.solvers.result import Result, Status

# Limits on min(m, n) for an eigendecomposition: at once, and after the cheaper method has proved slow.
_SMALL = 512
_LARGE = 8192
_MOST_ENTRIES_TO_DENSIFY = 1 << 20
_LEAST_LAM = 1e-30


def lasso(
    A: Array,
    y: Array,
    lam: Any,
    groups: Any = None,
    group_lam: Any = 0,
    *,
    max_iter: int = 20_000,
    tol: float | None = None,
    device: str | None = None,
    progress: Progress | None = None,
) -> Result:
    """Minimise `½‖y − A x‖² + lam Σ|x_i| + group_lam Σ‖x_g‖` for each signal.

    `lam` alone gives the LASSO, `group_lam` with `lam = 0` the Group LASSO, and both the Sparse Group LASSO.
    A complex entry is penalised by its modulus. Entries outside the support are exactly zero.

    The method is ADMM with a step that adapts to each signal. On a large matrix it is linearised, and needs
    only products with `A` and `Aᴴ`.

    Args:
        A: `(m, n)`, dense or sparse.
        y: `(..., m)`.
        lam: One number, or `(...)`. From `max|Aᴴ y|` upwards the answer is zero.
        groups: `(n,)`: a number or a name for each column, in any order. Equal labels form a group.
        group_lam: One number, or `(...)`. It is not weighted by the size of a group.
        max_iter: The limit on iterations. Above 10 it is rounded down to a multiple of 10.
        tol: A signal has converged when a duality gap proves that its objective is within this share of
            the minimum. The default is 1e-4 in single precision and 1e-6 in double.
        device: "auto", "cuda" or "cpu".
        progress: Called with the number of signals that have just been finished.

    Returns:
        A `Result` with `x`, `status`, `converged` and `iterations`.
    """
    problem = Problem.check(A, y, device)
    m, n = problem.A.shape
    lams = np.stack([problem.per_signal("lam", lam), problem.per_signal("group_lam", group_lam)])
    if groups is None and lams[1].any():
        raise ValueError("group_lam is positive and groups is None; give a label for each column of A")
    if not lams.any(axis=0).all():
        raise ValueError("lam is 0, and so is group_lam; one must be positive (or use least squares)")
    if tol is None:
        tol = 1e-4 if real_dtype(problem.dtype) == np.float32 else 1e-6
    rounding = 2 * float(np.finfo(problem.dtype).eps)
    stop = Stop(
        checks.integer("max_iter", max_iter, most=2**31 - 1), checks.real("tol", tol, most=1), rounding
    )
    solver = _Solver(problem, None if groups is None else Groups.check(groups, n))
    bytes_per_signal = (10 * n + 14 * m) * problem.dtype.itemsize
    return problem.run(lambda y, rows: solver.solve(y, lams[:, rows], stop), bytes_per_signal, progress)


class _Solver:
    """What the pieces of a batch share."""

    def __init__(self, problem: Problem, groups: Groups | None) -> None:
        self.xp, self.real = problem.xp, real_dtype(problem.dtype)
        self.A, scale = normalise(problem.A, groups, self.xp, problem.dtype)
        if self.xp is not np and self.A.dtype != problem.dtype:
            self.A = self.A.astype(problem.dtype)  # or CuPy would convert it in every product
        self.unit = float(scale.max())
        self.penalty = Penalty((self.unit / scale).astype(self.real), groups)
        self._prepared: dict[object, tuple[System, Callable[[Batch, Stop], Result]]] = {}
        self._lock = threading.Lock()

    def solve(self, y: Array, lams: np.ndarray, stop: Stop) -> Result:
        """Solve in units where the largest column and the largest measurement are 1."""
        xp = self.xp
        size = abs(y).max(axis=1)
        size = xp.where(size > 0, size, 1).astype(self.real)[:, None]
        # Above this ceiling the answer is zero whatever the signal, and products with lam could overflow.
        ceiling = 2 * math.sqrt(math.prod(self.A.shape))
        scaled = xp.clip(xp.asarray(lams / self.unit) / size.T, _LEAST_LAM, ceiling)
        result = self._in_stages(y / size, to_backend(scaled, xp, self.real), stop)
        x = result.x
        x *= xp.asarray(self.penalty.weight / self.unit)
        x *= size
        status = xp.where(xp.isfinite(x).all(axis=1), result.status, Status.DIVERGED.value)
        return Result(x, status.astype(np.int8), result.iterations)

    def _in_stages(self, y: Array, lams: Array, stop: Stop) -> Result:
        """Decompose a large matrix only for signals that have already cost about as much without it."""
        side = min(self.A.shape)
        if side > _LARGE or (is_sparse(self.A) and math.prod(self.A.shape) > _MOST_ENTRIES_TO_DENSIFY):
            return self._iterate(deflate, y, lams, stop)
        if side <= _SMALL:
            return self._iterate(diagonalise, y, lams, stop)
        patience = ROUND * (side // (2 * ROUND))
        if stop.max_iter < 2 * patience:
            return self._iterate(deflate, y, lams, stop)
        result = self._iterate(deflate, y, lams, replace(stop, max_iter=patience))
        slow = self.xp.flatnonzero(~result.converged)
        if len(slow):
            rest = replace(stop, max_iter=stop.max_iter - patience)
            again = self._iterate(diagonalise, y[slow], lams[:, slow], rest)
            result.x[slow], result.status[slow] = again.x, again.status
            result.iterations[slow] += again.iterations
        return result

    def _iterate(self, prepare: Callable[[Array], System], y: Array, lams: Array, stop: Stop) -> Result:
        with self._lock:
            if prepare not in self._prepared:
                system = prepare(self.A)
                self._prepared[prepare] = (
                    system,
                    (cpu if self.xp is np else cuda).Solver(system, self.penalty),
                )
        system, solver = self._prepared[prepare]
        return solver(Batch(*(to_backend(a, self.xp) for a in (system.rotate(y), lams[0], lams[1]))), stop)
