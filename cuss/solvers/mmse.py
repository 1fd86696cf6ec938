"""The linear estimate of the entries on a known support."""

import numpy as np

from cuss.device import Array, checks, is_sparse, namespace, real_dtype, to_backend
from cuss.device.threads import stop_if_cancelled
from cuss.solvers.problem import Problem, Progress
from cuss.solvers.result import Result, Status

_MOST_ENTRIES = 2**28


def mmse_on_support(
    A: Array,
    y: Array,
    support: Array,
    noise_var: Array,
    signal_var: Array = 1,
    *,
    device: str | None = None,
    progress: Progress | None = None,
) -> Result:
    """The posterior of `x` if it is Gaussian on `support` and zero elsewhere: channels, after detection.

    With `S` the support, `x_S = (A_Sᴴ A_S + noise_var / signal_var)⁻¹ A_Sᴴ y`. Without noise this is least
    squares, or the solution of least norm.

    Args:
        A: `(m, n)`.
        y: `(..., m)`.
        support: Booleans, or zeros and ones: `(n,)` or `(..., n)`.
        noise_var: `E|noise|²`, once or per signal.
        signal_var: `E|x|²` on the support, once or per entry.

    Returns:
        `x` and its `variance`.
    """
    problem = Problem.check(A, y, device)
    xp, (m, n) = problem.xp, problem.A.shape
    masks = _check_support(support, problem)
    noise = problem.per_signal("noise_var", noise_var)
    spread = checks.reals("signal_var", signal_var).squeeze()
    if spread.shape not in ((), (n,)):
        raise ValueError(f"signal_var has shape {spread.shape}; it must be one number, or {n} of them")
    if m * n > _MOST_ENTRIES:
        raise ValueError(f"A is {m} x {n}; it is made dense here, so it may have at most 2²⁸ entries")
    wide = np.result_type(problem.dtype, np.float64)
    deviation = xp.asarray(np.broadcast_to(np.sqrt(spread), n))
    dense = problem.once(
        "dense", lambda: to_backend(problem.A.toarray() if is_sparse(problem.A) else problem.A, xp, wide)
    )
    columns = dense.T * deviation[:, None]

    def solve(y: Array, rows: slice) -> Result:
        mask, noises = to_backend(masks[rows], xp), xp.asarray(noise[rows])
        x, variance = xp.zeros((len(y), n), wide), xp.zeros((len(y), n))
        sizes = mask.sum(axis=1)
        for size in xp.unique(sizes[sizes > 0]).tolist():
            stop_if_cancelled()
            signals = xp.flatnonzero(sizes == size)
            entries = xp.nonzero(mask[signals])[1].reshape(-1, size)
            place = signals[:, None], entries
            x[place], variance[place] = _unit_posterior(
                columns[entries], y[signals].astype(wide), noises[signals]
            )
        x, variance = (x * deviation).astype(y.dtype), (variance * deviation**2).astype(real_dtype(y.dtype))
        status = xp.where(xp.isfinite(x).all(axis=1), Status.CONVERGED.value, Status.DIVERGED.value)
        return Result(x, status.astype(np.int8), xp.zeros(len(y), np.int32), variance)

    largest = int(masks.sum(axis=1).max()) if len(masks) else 0
    return problem.run(solve, wide.itemsize * (4 * n + 4 * largest * m), progress)


def _unit_posterior(columns: Array, y: Array, noise: Array) -> tuple[Array, Array]:
    """For entries of variance 1, whose columns are `(signals, size, m)`."""
    xp = namespace(y)
    gram = columns.conj() @ columns.transpose(0, 2, 1)
    if not (noise > 1e-8 * xp.einsum("sii->s", gram).real).all():
        return _by_svd(columns, y, noise)
    inverse = xp.linalg.inv(gram + noise[:, None, None] * xp.eye(gram.shape[1]))
    mean = inverse @ (columns.conj() @ y[:, :, None])
    return mean[:, :, 0], noise[:, None] * xp.einsum("sii->si", inverse).real


def _by_svd(columns: Array, y: Array, noise: Array) -> tuple[Array, Array]:
    """Ten times slower, and sound where there is too little noise to condition the normal equations."""
    xp = namespace(y)
    U, values, Vh = xp.linalg.svd(columns.transpose(0, 2, 1), full_matrices=False)
    squares = values**2
    total = xp.where(values > 1e-13 * values[:, :1], squares + noise[:, None], np.inf)
    mean = ((y[:, None] @ U.conj()) * (values / total)[:, None]) @ Vh.conj()
    shares = abs(Vh) ** 2
    unexplained = xp.where(total < np.inf, noise[:, None] / total, 1.0)
    outside = xp.maximum(1 - shares.sum(axis=1), 0) if columns.shape[1] > columns.shape[2] else 0
    return mean[:, 0], (unexplained[:, None] @ shares)[:, 0] + outside


def _check_support(support: Array, problem: Problem) -> Array:
    n = problem.A.shape[1]
    mask = checks.batch("support", support, n, f"A has {n} columns")
    if mask.dtype.kind != "b" and not ((mask == 0) | (mask == 1)).all():
        raise ValueError("support holds values other than 0 and 1; it must be a mask, such as activity > 0.5")
    if mask.shape[:-1] not in ((), problem.batch_shape):
        raise ValueError(f"support has shape {mask.shape}; it must be {(n,)} or {(*problem.batch_shape, n)}")
    return namespace(mask).broadcast_to(mask.astype(bool).reshape(-1, n), (len(problem.y), n))
