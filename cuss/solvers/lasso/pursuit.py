"""`basis_pursuit`: its arguments, and the scaling of its equations."""

import numpy as np

from cuss.device import Array, real_dtype
from cuss.solvers.lasso.method import Stop
from cuss.solvers.lasso.stages import Stages, peaks
from cuss.solvers.problem import Problem, Progress
from cuss.solvers.result import Result
from cuss.solvers.scaling import balance_rows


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
    estimate; `lasso` suits those.

    Args:
        A: `(m, n)`, dense, sparse or an operator.
        y: `(..., m)`.
        max_iter: The limit on iterations. Above 10 it is rounded down to a multiple of 10.
        tol: A signal has converged when the residual is within this share of `y`, both with the equations
            evenly scaled, and the duality gap is within this share of the objective. By default it must
            reach 1e-4, and then goes on towards 1e-8 (1e-5 in single precision) for as long as the error
            falls quickly, as it does for a signal that is exactly sparse.
        device: "auto", "cuda" or "cpu".
        progress: Called with the number of signals that have just been finished.

    Returns:
        A `Result` with `x`, `status`, `converged` and `iterations`.
    """
    problem = Problem.check(A, y, device, operators=True)
    xp, real = problem.xp, real_dtype(problem.dtype)
    if tol is None:
        stop = Stop.check(max_iter, 1e-4, real, aim=1e-5 if real == np.float32 else 1e-8)
    else:
        stop = Stop.check(max_iter, tol, real)
    balanced, gains = balance_rows(problem.A, xp, problem.dtype)
    stages = Stages(balanced, problem, constrained=True)

    def solve(y: Array, _: slice) -> Result:
        y, lams = y * gains, xp.zeros((2, len(y)), real)
        lams[0] = 1
        return stages.solve(y, peaks(y), lams, stop)

    return problem.run(solve, stages.bytes_per_signal, progress)
