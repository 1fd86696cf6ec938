"""`basis_pursuit` and its arguments."""

import numpy as np

from cuss.device import Array, real_dtype
from cuss.solvers.lasso import driver
from cuss.solvers.lasso.method import Stop
from cuss.solvers.problem import Problem, Progress
from cuss.solvers.result import Result


def basis_pursuit(
    A: Array,
    y: Array,
    *,
    max_iter: int = 50_000,
    tol: float | None = None,
    device: str | None = None,
    progress: Progress | None = None,
) -> Result:
    """Minimise `Σ|x_i|` subject to `A x = y` for each signal.

    A complex entry counts by its modulus. The method is that of `lasso`: ADMM with a step that adapts to each
    signal, linearised on a large matrix, and here with Halpern's anchors. A signal whose equations have no
    solution within `tol`, as with noise and a tall or rank-deficient `A`, is `STALLED` with a rough
    estimate; `lasso` suits those. On the CPU, a few signals with a large dense matrix first try a working
    set of columns, which proves the same residual and gap.

    Args:
        A: `(m, n)`, dense, sparse or an operator.
        y: `(..., m)`.
        max_iter: The limit on iterations. Above 10 it is rounded down to a multiple of 10.
        tol: A signal has converged when the residual is within this share of `y`, both with the equations
            evenly scaled, and the duality gap is within this share of the objective. By default it must
            reach 1e-4, and then goes on towards 1e-8 (1e-5 in single precision) for as long as the error
            falls quickly, as it does for a signal that is exactly sparse.
        device: "auto", "cuda", "cpu" or "numpy".
        progress: Called with the number of signals that have just been finished.

    Returns:
        A `Result` with `x`, `status`, `converged` and `iterations`.
    """
    problem = Problem.check(A, y, device, operators=True)
    real = real_dtype(problem.dtype)
    if tol is None:
        stop = Stop.check(max_iter, 1e-4, real, aim=1e-5 if real == np.float32 else 1e-8)
    else:
        stop = Stop.check(max_iter, tol, real)
    lam, group_lam = problem.per_signal("lam", 1), problem.per_signal("group_lam", 0)
    return driver.solve(problem, lam, group_lam, stop, progress, constrained=True)
