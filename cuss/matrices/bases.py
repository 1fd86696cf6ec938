"""Signals that are sparse in a basis: `x = Ψ c` with few large coefficients `c`.

    result = cuss.amp(in_basis(A, "dct"), y)
    x = from_coefficients(result.x, "dct")

For "dct", `Ψ` is the orthonormal inverse DCT-II. The transforms run on the host, and their results take
the type and place of their arguments.
"""

import numpy as np

from cuss.device import Array, as_array, checks, is_sparse, like, to_host

BASES = ("dct",)


def in_basis(A: Array, basis: str = "dct") -> Array:
    """`A Ψ`, the dense `(m, n)` matrix that measures the coefficients as `A` measures the signal."""
    checks.matrix("A", A)
    # Ψ is real and orthogonal, so each row of A Ψ is the forward transform of a row of A.
    product = _transform("A", A, basis, inverse=False)
    # Rows that sum to zero leave a column of pure rounding, which a solver would take for a measurement.
    columns = as_array(product)
    sizes = abs(columns).max(axis=0)
    columns *= sizes > 8 * np.finfo(columns.dtype).eps * sizes.max()
    return product


def to_coefficients(x: Array, basis: str = "dct") -> Array:
    """The coefficients `(..., n)` of signals `(..., n)`."""
    return _transform("x", x, basis, inverse=False)


def from_coefficients(coefficients: Array, basis: str = "dct") -> Array:
    """The signals `(..., n)` that have these coefficients `(..., n)`."""
    return _transform("coefficients", coefficients, basis, inverse=True)


def _transform(name: str, given: Array, basis: str, inverse: bool) -> Array:
    from scipy import fft

    if basis not in BASES:
        raise ValueError(f"basis is {basis!r}; it must be one of {', '.join(BASES)}")
    array = to_host(checks.numeric(name, given))
    if array.shape[-1:] in ((), (0,)):
        raise ValueError(f"{name} has shape {array.shape}; it must be (..., n)")
    if is_sparse(array):
        array = array.toarray()
    transform = fft.idct if inverse else fft.dct
    return like(transform(array.astype(checks.working_type(array), copy=False), norm="ortho"), given)
