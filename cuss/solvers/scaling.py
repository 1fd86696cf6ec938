"""Norms of rows and columns, and matrices scaled by them.

The norms of an `Operator` are estimated. That costs no accuracy: whatever scale is used is undone exactly.
"""

from collections.abc import Callable

import numpy as np

from cuss.device import Array, Backend, is_sparse, real_dtype, to_backend, to_host
from cuss.matrices.operator import Operator, adjoint, apply, by_parts

Pool = Callable[[np.ndarray], np.ndarray]

_LEAST_SCALE = 1e-15  # of the largest: keeps the penalty's weights well inside float32
_SLAB_ENTRIES = 1 << 16
_PROBES = 32
_PROBES_IF_UNEVEN = 256
_CHANCE = (0.1, 4)  # with _PROBES, an estimate falls outside these multiples of the truth once in 10⁹


def normalise(
    A: Array | Operator, pool: Pool | None, xp: Backend, dtype: np.dtype
) -> tuple[Array | Operator, np.ndarray]:
    """`A / scale` on `xp`, and `scale`. `pool` averages the squared norms of columns that share a scale."""
    A = _in_precision(A, xp, dtype)
    scale = _scales(A, xp, axis=0, pool=pool)
    A = times(A, 1 / scale, xp, axis=0)
    return (A if isinstance(A, Operator) else to_backend(A, xp)), scale


def balance_rows(A: Array | Operator, xp: Backend, dtype: np.dtype) -> tuple[Array | Operator, Array]:
    """`A` with every row as strong as the strongest, and the gain of each row."""
    A = _in_precision(A, xp, dtype)
    scale = _scales(A, xp, axis=1)
    gains = scale.max() / scale
    return times(A, gains, xp, axis=1), to_backend(gains, xp, real_dtype(dtype))


def energy(A: Array | Operator, xp: Backend, axis: int, unit: float = 1.0) -> np.ndarray:
    """Sums of `|A / unit|²` along an axis, in float64 where the squares of any float32 fit."""
    if isinstance(A, Operator):
        return _estimated_energy(A if axis else adjoint(A), xp, unit)
    if is_sparse(A):
        return np.asarray(abs(to_host(A) / unit).astype(np.float64).power(2).sum(axis)).reshape(-1)
    if xp is not np:
        return to_host(xp.square(abs(A) / unit, dtype=np.float64).sum(axis))
    # A slab of rows at a time: temporary arrays as large as `A` would cost ten times the arithmetic.
    sums, rows = np.zeros(A.shape[1 - axis]), max(1, _SLAB_ENTRIES // A.shape[1])
    for start in range(0, len(A), rows):
        slab = (abs(A[start : start + rows]) / unit).astype(np.float64)
        if axis:
            sums[start : start + rows] = np.einsum("ij,ij->i", slab, slab)
        else:
            sums += np.einsum("ij,ij->j", slab, slab)
    return sums


def _estimated_energy(A: Operator, xp: Backend, unit: float) -> np.ndarray:
    """The squared norms of the rows."""
    probe = _prober(A, xp)

    def mean_of(count: int) -> np.ndarray:
        return np.asarray(sum(np.square(probe() / unit, dtype=np.float64) for _ in range(count))) / count

    # Most operators have equal norms but for a few, and the noise of the estimates would only spoil them.
    estimate = mean_of(_PROBES)
    typical = np.median(estimate)
    alike = (_CHANCE[0] * typical <= estimate) & (estimate <= _CHANCE[1] * typical)
    if alike.mean() > 0.9 and estimate[alike].var() <= 3 / _PROBES * typical**2:
        return np.where(alike, typical, estimate)
    return mean_of(_PROBES_IF_UNEVEN)


def _in_precision(A: Array | Operator, xp: Backend, dtype: np.dtype) -> Array | Operator:
    """`A` in the precision of `dtype`. A sparse matrix is left on the host, where it is easier to scale."""
    dtype = dtype if A.dtype.kind == "c" else real_dtype(dtype)
    if not isinstance(A, Operator):
        return to_backend(to_host(A).astype(dtype), np) if is_sparse(A) else to_backend(A, xp, dtype)

    def product(matrix: Operator) -> Callable[[Array], Array]:
        return by_parts(lambda x: apply(matrix, xp.ascontiguousarray(x)).astype(dtype, copy=False), dtype)

    return Operator(A.shape, dtype, product(A), product(adjoint(A)))


def _scales(A: Array | Operator, xp: Backend, axis: int, pool: Pool | None = None) -> np.ndarray:
    """Positive stand-ins for the norms along an axis."""
    peak = _peak(A, xp) or 1.0
    squares = energy(A, xp, axis, peak)
    scale = peak * np.sqrt(pool(squares) if pool else squares)
    largest = scale.max() or 1.0
    return np.where(scale > 0, np.maximum(scale, _LEAST_SCALE * largest), largest)


def _peak(A: Array | Operator, xp: Backend) -> float:
    """About the size of the largest entry."""
    if isinstance(A, Operator):
        return float(_prober(A, xp)().max())
    if is_sparse(A):
        return float(abs(A).max())
    parts = A.view(real_dtype(A.dtype))
    return max(float(parts.max()), -float(parts.min()))


def times(A: Array | Operator, factors: np.ndarray, xp: Backend, axis: int) -> Array | Operator:
    """`A` with a factor for each column (`axis=0`) or for each row (`axis=1`)."""
    gains = to_backend(factors, np if is_sparse(A) else xp, real_dtype(A.dtype))
    if not isinstance(A, Operator):
        gains = gains[:, None] if axis else gains
        return A.multiply(gains) if is_sparse(A) else A * gains
    if axis:
        return adjoint(times(adjoint(A), factors, xp, axis=0))
    return Operator(A.shape, A.dtype, lambda x: A.forward(x * gains), lambda y: A.backward(y) * gains)


def _prober(A: Operator, xp: Backend) -> Callable[[], np.ndarray]:
    """A function that gives `|A z|` on the host, each time for a new standard normal `z`."""
    rng = np.random.default_rng(0)

    def probe() -> np.ndarray:
        z = to_backend(rng.standard_normal((1, A.shape[1]), np.float32), xp, A.dtype)
        return to_host(abs(apply(A, z))[0])

    return probe
