"""One way to multiply a batch by a dense matrix, a sparse one, or a linear map that stores no matrix."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cuss.device import Array, is_sparse, namespace


@dataclass(frozen=True)
class Operator:
    """A linear map, given by what it and its adjoint do to a batch `(signals, length)`."""

    shape: tuple[int, int]
    dtype: np.dtype
    forward: Callable[[Array], Array]
    backward: Callable[[Array], Array]


def apply(A: Array | Operator, x: Array) -> Array:
    """`A x` for every row of `x`, C-contiguous."""
    xp = namespace(x)
    if isinstance(A, Operator):
        return xp.ascontiguousarray(A.forward(x))
    return xp.ascontiguousarray((A @ x.T).T if is_sparse(A) else x @ A.T)


def adjoint(A: Array | Operator) -> Array | Operator:
    """`Aᴴ`. It may copy `A`, so keep it for the length of an iteration."""
    if isinstance(A, Operator):
        return Operator((A.shape[1], A.shape[0]), A.dtype, A.backward, A.forward)
    transposed = A.T.tocsr() if is_sparse(A) else A.T
    return transposed.conj() if A.dtype.kind == "c" else transposed
