"""The LASSO on a few columns of a matrix, by FISTA with restarts. `cpu/lasso_fista.cpp` is its kernel.

The columns are scaled to norm 1. The step follows the curvature that it meets, which on a sparse iterate is
far below `‖B‖²`. The pull at the extrapolated point is extrapolated too, so an iteration needs the residual
and the pull only at its own estimate, and these also give its duality gap.
"""

import numpy as np

from cuss.device import Compiled, Kernel

KERNEL = Kernel("lasso_fista", "lasso_fista")
"""Its template arguments are the types of `A` and of `y`."""
_STIFFER = 1.5
"""The first curvature, and its factor after a step that was too long."""


def solve(
    kernel: Compiled | None,
    A: np.ndarray,
    chosen: np.ndarray,
    y: np.ndarray,
    lam: float,
    x: np.ndarray,
    aim: float,
    budget: int,
) -> tuple[np.ndarray, np.ndarray, int]:
    """From `x` until the `gap` is within `aim`: the estimate, its residual, and the iterations.

    It computes in the type of `y`, and may overwrite `x`.
    """
    if kernel is None:
        return _on_numpy(A.take(chosen, axis=1).astype(y.dtype, copy=False), y, lam, x, aim, budget)
    (m, n), residual, steps = A.shape, np.empty_like(y), np.zeros(1, np.int32)
    problem = {"A": A, "m": m, "n": n, "chosen": chosen, "size": len(chosen), "y": y, "lam": lam}
    kernel(1, x=x, residual=residual, steps=steps, aim=aim, budget=budget, stiffer=_STIFFER, **problem)
    return x, residual, int(steps[0])


def gap(y: np.ndarray, residual: np.ndarray, penalty: float, excess: float) -> float:
    """The duality gap as a share of the objective. `excess` is the largest `|Aᴴ residual| / lam`."""
    residual = residual.astype(np.result_type(residual, np.float64))
    theta = residual / np.maximum(excess, 1)
    objective = _inner(residual, residual) / 2 + penalty
    return 1 - _inner(theta, y - theta / 2) / objective if objective else 0.0


def _on_numpy(
    B: np.ndarray, y: np.ndarray, lam: float, x: np.ndarray, aim: float, budget: int
) -> tuple[np.ndarray, np.ndarray, int]:
    norms = np.sqrt(np.einsum("ij,ij->j", B.conj(), B).real)
    norms[norms == 0] = 1
    B *= 1 / norms
    x, lams = x * norms, lam / norms
    residual = y - B @ x
    pull = (residual.conj() @ B).conj()
    z, z_pull, curvature, run = x, pull, _STIFFER, 0
    for steps in range(1, budget + 1):  # noqa: B007
        new, threshold = z + z_pull / curvature, lams / curvature
        new *= 1 - threshold / np.maximum(abs(new), threshold)
        new_residual = y - B @ new
        new_pull, step = (new_residual.conj() @ B).conj(), new - z
        if _inner(step, z_pull - new_pull) > curvature * _inner(step, step):
            z, z_pull, curvature, run = x, pull, _STIFFER * curvature, 0
            continue
        run = run + 1 if _inner(step, new - x) > 0 else 0
        momentum = run / (run + 3)
        z, z_pull = new + momentum * (new - x), new_pull + momentum * (new_pull - pull)
        x, residual, pull = new, new_residual, new_pull
        if not gap(y, residual, float(lams @ abs(x)), float((abs(pull) / lams).max())) > aim:
            break
    return x / norms, residual, steps


def _inner(a: np.ndarray, b: np.ndarray) -> float:
    return float(np.vdot(a, b).real)
