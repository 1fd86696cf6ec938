"""Norms of rows and columns, and matrices scaled by them.

The norms of an `Operator` are estimated. That costs no accuracy: whatever scale is used is undone exactly.
"""

from collections.abc import Callable

import numpy as np

from cuss.device import Array, Backend, is_sparse, namespace, real_dtype, to_backend, to_host
from cuss.matrices.operator import Operator, adjoint, apply
from cuss.solvers.lasso.groups import Groups

_LEAST_SCALE = 1e-15  # of the largest: keeps the penalty's weights well inside float32
_PROBES = 32
_PROBE_SPREAD = 4  # with that many probes, one estimate in 100,000 is off by this factor


def normalise(
    A: Array | Operator, groups: Groups | None, xp: Backend, dtype: np.dtype
) -> tuple[Array | Operator, np.ndarray]:
    """`A / scale` on `xp`, and `scale`. A group shares one scale, or shrinking it has no closed form."""
    A = _in_precision(A, xp, dtype)
    scale = _scales(A, xp, axis=0, groups=groups)
    A = _times(A, 1 / scale, xp, axis=0)
    return (A if isinstance(A, Operator) else to_backend(A, xp)), scale


def balance_rows(A: Array | Operator, xp: Backend, dtype: np.dtype) -> tuple[Array | Operator, Array]:
    """`A` with every row as strong as the strongest, and the gain of each row."""
    A = _in_precision(A, xp, dtype)
    scale = _scales(A, xp, axis=1)
    gains = scale.max() / scale
    return _times(A, gains, xp, axis=1), to_backend(gains, xp, real_dtype(dtype))


def energy(A: Array | Operator, xp: Backend, axis: int, unit: float = 1.0) -> np.ndarray:
    """Sums of `|A / unit|²` along an axis, in float64 where the squares of any float32 fit."""
    if isinstance(A, Operator):
        probe = _prober(A if axis else adjoint(A), xp)
        estimate = sum(np.square(probe() / unit, dtype=np.float64) for _ in range(_PROBES)) / _PROBES
        # Most operators have equal norms, which the noise of the estimates would only spoil.
        typical = np.median(estimate)
        alike = (estimate <= typical * _PROBE_SPREAD) & (estimate * _PROBE_SPREAD >= typical)
        return np.where(alike, typical, estimate)
    if is_sparse(A):
        return np.asarray(abs(to_host(A) / unit).astype(np.float64).power(2).sum(axis)).reshape(-1)
    return to_host(xp.square(abs(A) / unit, dtype=np.float64).sum(axis))


def by_parts(product: Callable[[Array], Array], dtype: np.dtype) -> Callable[[Array], Array]:
    """`product`, whose matrix is of `dtype`. A real one takes complex signals as twice as many real ones."""

    def split(signals: Array) -> Array:
        if signals.dtype.kind != "c":
            return product(signals)
        xp, count = namespace(signals), len(signals)
        parts = product(xp.concatenate([signals.real, signals.imag]))
        return xp.stack([parts[:count], parts[count:]], axis=-1).view(signals.dtype)[..., 0]

    return product if dtype.kind == "c" else split


def _in_precision(A: Array | Operator, xp: Backend, dtype: np.dtype) -> Array | Operator:
    """`A` in the precision of `dtype`. A sparse matrix is left on the host, where it is easier to scale."""
    dtype = dtype if A.dtype.kind == "c" else real_dtype(dtype)
    if not isinstance(A, Operator):
        return to_backend(to_host(A).astype(dtype), np) if is_sparse(A) else to_backend(A, xp, dtype)

    def product(matrix: Operator) -> Callable[[Array], Array]:
        return by_parts(lambda x: apply(matrix, xp.ascontiguousarray(x)).astype(dtype, copy=False), dtype)

    return Operator(A.shape, dtype, product(A), product(adjoint(A)))


def _scales(A: Array | Operator, xp: Backend, axis: int, groups: Groups | None = None) -> np.ndarray:
    """Positive stand-ins for the norms along an axis."""
    peak = float((_prober(A, xp)() if isinstance(A, Operator) else abs(A)).max()) or 1.0
    squares = energy(A, xp, axis, peak)
    scale = peak * np.sqrt(groups.mean(squares) if groups else squares)
    largest = scale.max() or 1.0
    return np.where(scale > 0, np.maximum(scale, _LEAST_SCALE * largest), largest)


def _times(A: Array | Operator, factors: np.ndarray, xp: Backend, axis: int) -> Array | Operator:
    """`A` with a factor for each column (`axis=0`) or for each row (`axis=1`)."""
    gains = to_backend(factors, np if is_sparse(A) else xp, real_dtype(A.dtype))
    if not isinstance(A, Operator):
        gains = gains[:, None] if axis else gains
        return A.multiply(gains) if is_sparse(A) else A * gains
    if axis:
        return adjoint(_times(adjoint(A), factors, xp, axis=0))
    return Operator(A.shape, A.dtype, lambda x: A.forward(x * gains), lambda y: A.backward(y) * gains)


def _prober(A: Operator, xp: Backend) -> Callable[[], np.ndarray]:
    """A function that gives `|A z|` on the host, each time for a new standard normal `z`."""
    rng = np.random.default_rng(0)

    def probe() -> np.ndarray:
        z = to_backend(rng.standard_normal((1, A.shape[1]), np.float32), xp, A.dtype)
        return to_host(abs(apply(A, z))[0])

    return probe
