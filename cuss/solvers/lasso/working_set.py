"""A shortcut on the CPU for a few signals and a large dense matrix, where reading `A` is all the cost.

The LASSO is solved on a small set of columns: the support so far, and those that pull hardest on the
residual. One product with the whole of `A` then either proves the duality gap or gives the next set, as in
celer (Massias, Gramfort and Salmon). Nothing is prepared, so it gives up cheaply on a problem that is
ill-conditioned or not sparse.
"""

import math

import numpy as np

from cuss.device import is_sparse, to_backend
from cuss.matrices.operator import Operator
from cuss.solvers.lasso.method import ROUND, Stop
from cuss.solvers.problem import Problem
from cuss.solvers.result import Result, Status

_ROWS_PER_SIGNAL = 32
"""With a signal for every so many rows, it pays to prepare `A` and to share each reading of it."""
_LEAST_ENTRIES = 1 << 16
_PATIENCE = 400
_PROGRESS = 0.1
"""Work on a set ends at this share of the whole problem's gap, since the set may be the wrong one."""


def attempt(problem: Problem, lam: np.ndarray, stop: Stop) -> Result | None:
    """The answers for the whole batch, or None if it is left to the general method."""
    A, count = problem.A, len(problem.y)
    if problem.xp is not np or isinstance(A, Operator) or is_sparse(A):
        return None
    if not 0 < count <= min(A.shape) // _ROWS_PER_SIGNAL or A.size < _LEAST_ENTRIES:
        return None
    A, y = (to_backend(array, np, problem.dtype) for array in (A, problem.y))
    x, iterations = np.empty((count, A.shape[1]), A.dtype), np.empty(count, np.int32)
    with np.errstate(all="ignore"):
        for i in range(count):
            size = float(abs(y[i]).max()) or 1.0
            if not (found := _solve(A, y[i] / size, float(lam[i] / size), stop)):
                return None
            x[i], iterations[i] = size * found[0], found[1]
    return Result(x, np.full(count, Status.CONVERGED, np.int8), iterations) if np.isfinite(x).all() else None


def _solve(A: np.ndarray, y: np.ndarray, lam: float, stop: Stop) -> tuple[np.ndarray, int] | None:
    """The solution and the iterations that it took."""
    (m, n), tol = A.shape, stop.tol - stop.rounding
    x, residual, iterations = np.zeros(n, A.dtype), y, 0
    budget = min(stop.max_iter, _PATIENCE)
    while True:
        pull = abs(residual.conj() @ A)
        gap = _gap(y, residual, lam * abs(x).sum(dtype=float), float(pull.max()) / np.float64(lam))
        if gap <= tol:
            return x, iterations
        support = np.flatnonzero(x)
        if not math.isfinite(gap) or iterations + ROUND > budget or len(support) > min(m, n // 2):
            return None
        pull[support] = np.inf
        size = min(n, len(support) + max(ROUND, m // 5))
        chosen = np.sort(np.argpartition(pull, n - size)[n - size :])
        columns = A.take(chosen, axis=1)
        norms = np.sqrt(np.einsum("ij,ij->j", columns.conj(), columns).real)
        norms[norms == 0] = 1
        columns *= 1 / norms
        aim = max(_PROGRESS * gap, tol / 2)
        u, residual, steps = _fista(columns, y, lam / norms, x[chosen] * norms, aim, budget - iterations)
        x[chosen] = u / norms
        iterations += steps


def _fista(
    B: np.ndarray, y: np.ndarray, lam: np.ndarray, x: np.ndarray, aim: float, budget: int
) -> tuple[np.ndarray, np.ndarray, int]:
    """FISTA with restarts from `x`, for columns of norm 1: the estimate, its residual, and the iterations.

    The step follows the curvature that it meets, which on a sparse iterate is far below `‖B‖²`.
    """
    residual = y - B @ x
    z, z_residual, curvature, run = x, residual, 1.5, 0
    for steps in range(1, budget + 1):
        new, threshold = z + (z_residual.conj() @ B).conj() / curvature, lam / curvature
        new *= 1 - threshold / np.maximum(abs(new), threshold)
        new_residual = y - B @ new
        step, image = new - z, new_residual - z_residual
        if _inner(image, image) > curvature * _inner(step, step):
            z, z_residual, curvature, run = x, residual, 1.5 * curvature, 0
            continue
        move = new - x
        run = run + 1 if _inner(step, move) > 0 else 0
        momentum = run / (run + 3)
        z, z_residual = new + momentum * move, new_residual + momentum * (new_residual - residual)
        x, residual = new, new_residual
        if steps % 5 == 0:
            excess = float((abs(residual.conj() @ B) / lam).max())
            if _gap(y, residual, float(lam @ abs(x)), excess) <= aim:
                break
    return x, residual, steps


def _gap(y: np.ndarray, residual: np.ndarray, penalty: float, excess: float) -> float:
    """The duality gap as a share of the objective. `excess` is the largest `|Aᴴ residual| / lam`."""
    residual = residual.astype(np.result_type(residual, np.float64))
    theta = residual / np.maximum(excess, 1)
    objective = _inner(residual, residual) / 2 + penalty
    return 1 - _inner(theta, y - theta / 2) / objective if objective else 0.0


def _inner(a: np.ndarray, b: np.ndarray) -> float:
    return float(np.vdot(a, b).real)
