"""`lasso` and its arguments."""

from typing import Any

import numpy as np

from cuss.device import Array, real_dtype
from cuss.solvers.lasso import driver
from cuss.solvers.lasso.groups import Groups
from cuss.solvers.lasso.method import Stop
from cuss.solvers.problem import Problem, Progress
from cuss.solvers.result import Result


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
    only products with `A` and `Aᴴ`. On the CPU, a few signals with a large dense matrix first try a
    working set of columns, which proves the same gap.

    Args:
        A: `(m, n)`, dense, sparse or an operator.
        y: `(..., m)`.
        lam: One number, or `(...)`. From `max|Aᴴ y|` upwards the answer is zero.
        groups: `(n,)`: a number or a name for each column, in any order. Equal labels form a group.
        group_lam: One number, or `(...)`. It is not weighted by the size of a group.
        max_iter: The limit on iterations. Above 10 it is rounded down to a multiple of 10.
        tol: A signal has converged when a duality gap proves that its objective is within this share of
            the minimum. The default is 1e-4 in single precision and 1e-6 in double.
        device: "auto", "cuda", "cpu" or "numpy".
        progress: Called with the number of signals that have just been finished.

    Returns:
        A `Result` with `x`, `status`, `converged` and `iterations`.
    """
    problem = Problem.check(A, y, device, operators=True)
    lam, group_lam = problem.per_signal("lam", lam), problem.per_signal("group_lam", group_lam)
    if groups is None and np.count_nonzero(group_lam):
        raise ValueError("group_lam is positive and groups is None; give a label for each column of A")
    if np.count_nonzero(lam) < len(lam) and not np.logical_or(lam, group_lam).all():
        raise ValueError("lam is 0, and so is group_lam; one must be positive (or use least squares)")
    if tol is None:
        tol = 1e-4 if real_dtype(problem.dtype) == np.float32 else 1e-6
    stop = Stop.check(max_iter, tol, problem.dtype)
    groups = None if groups is None else Groups.check(groups, problem.A.shape[1])
    return driver.solve(problem, lam, group_lam, stop, progress, groups)
