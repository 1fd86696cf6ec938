"""One way to multiply a batch by a dense matrix, a sparse one, or a linear map that stores no matrix."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from cuss.device import Array, Backend, checks, is_sparse, like, namespace, select, to_backend
from cuss.matrices.prepared import Prepared


@dataclass(frozen=True, repr=False)
class Operator:
    """A linear map, given by what it and its adjoint do to a batch `(signals, length)`.

    `A @ x` and `A.H @ y` take a vector, or vectors as columns, as a matrix would.
    """

    shape: tuple[int, int]
    dtype: np.dtype
    forward: Callable[[Array], Array]
    backward: Callable[[Array], Array]

    def __repr__(self) -> str:
        return "<Operator of {} x {}>".format(*self.shape)

    def __matmul__(self, x: Array) -> Array:
        columns = checks.numeric("x", x)
        if columns.ndim not in (1, 2) or len(columns) != self.shape[1]:
            raise ValueError(
                f"x has shape {columns.shape}; the operator takes ({self.shape[1]},) or columns of that"
            )
        rows = to_backend(
            columns.reshape(len(columns), -1).T, namespace(columns), checks.working_type(self, columns)
        )
        return like(apply(self, rows).T.reshape(self.shape[0], *columns.shape[1:]), x)

    @property
    def H(self) -> "Operator":
        return adjoint(self)

    def toarray(self, xp: Backend = np) -> Array:
        m, n = self.shape
        if m < n:
            return apply(self.H, xp.eye(m, dtype=self.dtype)).conj()
        return xp.ascontiguousarray(apply(self, xp.eye(n, dtype=self.dtype)).T)


def apply(A: Array | Operator, x: Array) -> Array:
    """`A x` for every row of `x`, C-contiguous."""
    xp = namespace(x)
    if isinstance(A, Operator):
        return xp.ascontiguousarray(A.forward(x))
    if is_sparse(A) and len(x) == 0:  # cuSPARSE does not promise to take a matrix without columns
        return xp.empty((0, A.shape[0]), np.result_type(A.dtype, x.dtype))
    return xp.ascontiguousarray((A @ x.T).T if is_sparse(A) else x @ A.T)


def adjoint(A: Array | Operator) -> Array | Operator:
    """`Aᴴ`. It may copy `A`, so keep it for the length of an iteration."""
    if isinstance(A, Operator):
        return Operator((A.shape[1], A.shape[0]), A.dtype, A.backward, A.forward)
    transposed = A.T.tocsr() if is_sparse(A) else A.T
    return transposed.conj() if A.dtype.kind == "c" else transposed


def placed(A: Array | Operator, xp: Backend, dtype: np.dtype) -> Array | Operator:
    """`A` ready for `apply` on `xp`. An operator follows its argument by itself."""
    return A if isinstance(A, Operator) else to_backend(A, xp, dtype)


def by_parts(product: Callable[[Array], Array], dtype: np.dtype) -> Callable[[Array], Array]:
    """`product`, whose matrix is of `dtype`. A real one takes complex signals as twice as many real ones."""

    def split(signals: Array) -> Array:
        if signals.dtype.kind != "c":
            return product(signals)
        xp, count = namespace(signals), len(signals)
        parts = product(xp.concatenate([signals.real, signals.imag]))
        return xp.stack([parts[:count], parts[count:]], axis=-1).view(signals.dtype)[..., 0]

    return product if dtype.kind == "c" else split


def prepare(A: Any) -> Prepared:
    """A snapshot of `A` for a stream of signals, which then pays once for all that depends on `A` alone.

    Every solver takes the result in the place of `A`, and gives the same answers. `A` is checked and copied
    now. The first call of a solver adds its decomposition and its copy on the device, and later calls reuse
    them. An operator has no entries to copy, so what it computes must not change.

    >>> A = cuss.prepare(matrix)
    >>> results = [cuss.amp(A, y) for y in stream]
    """
    if isinstance(A, Prepared):
        return A
    matrix = check_map("A", A)
    if not isinstance(matrix, Operator):
        matrix = matrix.copy("K") if isinstance(matrix, np.ndarray) else matrix.copy()
    if isinstance(matrix, np.ndarray):
        matrix.flags.writeable = False
    return Prepared(matrix)


def check_map(name: str, A: Any) -> Array | Operator:
    """A user's matrix as `checks.matrix` gives it, or their `LinearOperator` as an `Operator`."""
    if isinstance(A, Prepared):
        return A.matrix
    if isinstance(A, Operator):
        return A
    if not hasattr(A, "matvec"):
        return checks.matrix(name, A)
    m, n = (checks.integer(f"{name}.shape", size) for size in A.shape)
    dtype = checks.working_type(np.empty(0, A.dtype))
    on_gpu = any(kind.__module__.startswith("cupyx.") for kind in type(A).__mro__)
    xp = select("cuda") if on_gpu else np

    def product(method: Callable[[Array], Array], length: int) -> Callable[[Array], Array]:
        def of_rows(rows: Array) -> Array:
            # Vector by vector, since many operators are written for nothing else. It may change its argument.
            out = xp.empty((len(rows), length), rows.dtype)
            for i, row in enumerate(to_backend(rows, xp)):
                out[i] = method(row.copy()).reshape(length)
            return to_backend(out, namespace(rows))

        return by_parts(of_rows, dtype)

    operator = Operator((m, n), dtype, product(A.matvec, m), product(A.rmatvec, n))
    _check_adjoint(name, operator)
    return operator


def _check_adjoint(name: str, A: Operator) -> None:
    """With a wrong `rmatvec`, a solver would converge to the answer of another problem."""
    x = np.random.default_rng(0).standard_normal((2, A.shape[1]))
    x = (x[:1] + 1j * x[1:] if A.dtype.kind == "c" else x[:1]).astype(A.dtype)
    y = apply(A, x)
    checks.finite(f"{name}.matvec(x)", y)
    peak = abs(y).max() or 1
    try:
        back = apply(A.H, y / peak)
    except NotImplementedError:
        raise ValueError(f"{name} has no rmatvec; a solver needs the adjoint too") from None
    there, here = np.vdot(y.astype(complex) / peak, y), np.vdot(back.astype(complex), x)
    if not abs(there - here) <= 1e-3 * abs(there):
        raise ValueError(
            f"{name}.rmatvec is not the adjoint of matvec: ⟨y, Ax⟩ is {there:.4g} and ⟨Aᴴy, x⟩ is {here:.4g}"
        )
