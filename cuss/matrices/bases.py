"""Signals that are sparse in an orthonormal basis: `x = Ψ c` with few large coefficients `c`.

    result = cuss.amp(in_basis(A, "db4", shape=(128, 128)), y)
    x = from_coefficients(result.x, "db4", shape=(128, 128))

A basis is "dct" (type II) or an orthogonal wavelet of PyWavelets, periodic at the edges. With a `shape`, a
signal is an image or a volume, flattened row by row. Results take the type and place of their arguments.
"""

import math
import warnings
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from cuss.device import Array, checks, fft_module, is_sparse, like, namespace, to_backend, to_host
from cuss.matrices.operator import Operator, adjoint, apply, check_map

_MOST_DENSE_ENTRIES = 1 << 25


class _Basis(NamedTuple):
    """Both act on batches `(signals, n)`."""

    analyse: Callable[[Array], Array]
    synthesise: Callable[[Array], Array]


def in_basis(A: Array, basis: str = "dct", shape: Sequence[int] | None = None) -> Array | Operator:
    """`A Ψ`, which measures the coefficients as `A` measures the signal.

    It is a dense matrix, unless `A` is an operator or a sparse matrix of more than 2²⁵ entries.
    """
    matrix = check_map("A", A)
    psi = _basis(basis, shape, matrix.shape[1])
    if isinstance(matrix, Operator) or (is_sparse(matrix) and math.prod(matrix.shape) > _MOST_DENSE_ENTRIES):
        return _composed(matrix, psi)
    # Ψ is real and orthogonal, so each row of A Ψ is the forward transform of a row of A.
    product = psi.analyse(_floating(matrix))
    # Rows that sum to zero leave a column of pure rounding, which a solver would take for a measurement.
    sizes = abs(product).max(axis=0)
    return like(product * (sizes > 8 * np.finfo(product.dtype).eps * sizes.max()), A)


def to_coefficients(x: Array, basis: str = "dct", shape: Sequence[int] | None = None) -> Array:
    """The coefficients `(..., n)` of signals `(..., n)`."""
    return _transform("x", x, basis, shape, inverse=False)


def from_coefficients(coefficients: Array, basis: str = "dct", shape: Sequence[int] | None = None) -> Array:
    """The signals `(..., n)` that have these coefficients `(..., n)`."""
    return _transform("coefficients", coefficients, basis, shape, inverse=True)


def check_shape(shape: Sequence[int] | None, n: int) -> tuple[int, ...]:
    sides = (n,) if shape is None else checks.shape(shape)
    if math.prod(sides) != n:
        raise ValueError(f"shape is {sides}, which has {math.prod(sides)} entries; a signal has {n}")
    return sides


def _transform(name: str, given: Array, basis: str, shape: Sequence[int] | None, inverse: bool) -> Array:
    array = checks.numeric(name, given)
    if array.shape[-1:] in ((), (0,)):
        raise ValueError(f"{name} has shape {array.shape}; it must be (..., n)")
    transform = _basis(basis, shape, array.shape[-1])[inverse]
    return like(transform(_floating(array).reshape(-1, array.shape[-1])).reshape(array.shape), given)


def _floating(array: Array) -> Array:
    return to_backend(
        array.toarray() if is_sparse(array) else array, namespace(array), checks.working_type(array)
    )


def _composed(A: Array | Operator, psi: _Basis) -> Operator:
    if not isinstance(A, Operator):
        A = _on_host(to_backend(A, np, checks.working_type(A)))
    backward = adjoint(A)
    return Operator(
        A.shape, A.dtype, lambda c: apply(A, psi.synthesise(c)), lambda y: psi.analyse(apply(backward, y))
    )


def _on_host(A: Array) -> Operator:
    def product(matrix: Array) -> Callable[[Array], Array]:
        return lambda x: to_backend(apply(matrix, to_host(x)), namespace(x))

    return Operator(A.shape, A.dtype, product(A), product(adjoint(A)))


def _basis(name: str, shape: Sequence[int] | None, n: int) -> _Basis:
    sides = check_shape(shape, n)
    axes = tuple(range(1, 1 + len(sides)))
    transforms = _dct(axes) if name == "dct" else _wavelet(name, sides, axes)

    def flat(transform: Callable[[Array], Array]) -> Callable[[Array], Array]:
        return lambda x: transform(x.reshape(len(x), *sides)).reshape(x.shape) if len(x) else x

    return _Basis(*map(flat, transforms))


def _dct(axes: tuple[int, ...]) -> _Basis:
    return _Basis(
        lambda x: fft_module(x).dctn(x, axes=axes, norm="ortho"),
        lambda c: fft_module(c).idctn(c, axes=axes, norm="ortho"),
    )


def _wavelet(name: str, sides: tuple[int, ...], axes: tuple[int, ...]) -> _Basis:
    """On the host. Each level halves every side, so there are as many as keep the sides whole."""
    import pywt

    if name not in [w for family in ("haar", "db", "sym", "coif") for w in pywt.wavelist(family)]:
        raise ValueError(
            f"basis is {name!r}; it must be dct, or an orthogonal wavelet: haar, dbN, symN or coifN"
        )
    if any(side % 2 for side in sides):
        raise ValueError(f"the signal's shape is {sides}; wavelets need even sides, and dct takes any")
    level = min((side & -side).bit_length() - 1 for side in sides)
    level = max(1, min(level, pywt.dwt_max_level(min(sides), name)))
    settings = {"wavelet": name, "mode": "periodization", "axes": axes}

    def decompose(x: np.ndarray) -> tuple[np.ndarray, list]:
        with warnings.catch_warnings(action="ignore"):  # of edge effects, which periodic signals do not have
            return pywt.coeffs_to_array(pywt.wavedecn(x, level=level, **settings), axes=axes)

    coarse, *details = decompose(np.zeros((1, *sides), np.float32))[1]
    places = [
        (slice(None), *coarse[1:]),
        *({k: (slice(None), *v[1:]) for k, v in d.items()} for d in details),
    ]

    def synthesise(c: Array) -> Array:
        return to_backend(pywt.waverecn(pywt.array_to_coeffs(to_host(c), places), **settings), namespace(c))

    return _Basis(lambda x: to_backend(decompose(to_host(x))[0], namespace(x)), synthesise)
