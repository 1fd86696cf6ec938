"""`cuss.ep`: checks the size and chooses the iteration. Units and learning start as they do for `amp`."""

import numpy as np

from cuss.device import Array, Compiled
from cuss.priors.models import Prior
from cuss.solvers.amp.conditioning import Conditioned
from cuss.solvers.amp.solver import estimate
from cuss.solvers.amp.state import Iteration, Model
from cuss.solvers.ep import batched, resident
from cuss.solvers.problem import Problem, Progress
from cuss.solvers.result import Result

MOST_WORK = 1 << 28
"""The limit on `m n min(m, n)`, which an iteration costs for each signal."""
MOST_ENTRIES = 1 << 22


def ep(
    A: Array,
    y: Array,
    prior: Prior | None = None,
    noise_var: Array | None = None,
    *,
    max_iter: int = 1000,
    tol: float = 1e-2,
    device: str | None = None,
    progress: Progress | None = None,
) -> Result:
    """Estimate the posterior of `x` in `y = A x + noise` by expectation propagation.

    Where `amp` keeps one variance for a signal, this keeps one for each entry and inverts a matrix for each
    signal in each iteration. That pays when `A` has few rows.

    Args:
        A: `(m, n)`, dense or sparse, of any scale, mean or conditioning. `m n min(m, n)` may be at most 2²⁸,
            as for 512 x 1024, and `m n` at most 2²².
        y: `(..., m)`.
        prior: The law of `x`. If None, a point mass and three Gaussians are fitted to each signal by EM.
        noise_var: `E|noise|²`, once or per signal. If None, it is learned from each signal.
        max_iter: The most iterations for a signal.
        tol: A signal stops when the estimates of its prior side and its measurement side differ by less
            than `tol` times its own predicted error, `tol sqrt(Σ variance)`, or by no more than rounding.
        device: "auto", "cuda", "cpu" or "numpy". The default is `CUSS_DEVICE`, or else "auto".
        progress: Called with the number of signals that have just been finished.

    Returns:
        The posterior mean as `x`, with `variance`, `activity` and `noise_var`.
    """
    problem = Problem.check(A, y, device)
    m, n = problem.A.shape
    if not affordable(m, n):
        raise ValueError(
            f"A has shape ({m}, {n}); ep needs m n min(m, n) of at most 2^28, as for 512 x 1024, "
            "and m n of at most 2^22, so use amp"
        )
    return estimate(problem, prior, noise_var, choose, max_iter, tol, progress)


def affordable(m: int, n: int) -> bool:
    return m * n * min(m, n) <= MOST_WORK and m * n <= MOST_ENTRIES


def choose(problem: Problem, system: Conditioned, model: Model) -> Iteration | Compiled:
    if kernel := resident.cpu_kernel(problem, model):
        return kernel
    size, vectors = model.B.dtype.itemsize, 4 * model.B.shape[1] + 4 * model.measurements + 64
    if problem.xp is not np and resident.fits(model):
        return Iteration(resident.on_cuda(model), size * vectors)
    return Iteration(batched.prepare(model), size * (vectors + batched.working_entries(model)))
