"""EP's linear algebra: what `C = B diag(g) Bᴴ + noise I` says about each entry, for a batch of `g`.

Vectors have signals last, `(length, signals)`, and matrices have them first, `(signals, rows, rows)`.
"""

import numpy as np

from cuss.device import Array, namespace, real_dtype

_MOST_OUTER_BYTES = 16 << 20
_MOST_ELIMINATED = 16


def jitter(dtype: np.dtype) -> float:
    """The share by which the diagonal of `C` is raised, so that rounding leaves it positive definite."""
    return 32 * float(np.finfo(dtype).eps)


def keeps_outer_products(B: Array) -> bool:
    return B.size * len(B) * real_dtype(B.dtype).itemsize <= _MOST_OUTER_BYTES


class Columns:
    """The columns of `B`, and their outer products if those are small enough to keep.

    A Hermitian matrix is then held as the real matrix `Re + Im`, whose symmetric part is `Re` and whose
    antisymmetric part is `Im`. That keeps inner products, so `C` and `diag(Bᴴ C⁻¹ B)` are one real matrix
    product each for the whole batch.
    """

    def __init__(self, B: Array) -> None:
        xp = namespace(B)
        self.B, self.adjoint = B, xp.ascontiguousarray(B.conj().T)
        self.outer = None
        if keeps_outer_products(B):
            self.outer = _packed(xp.ascontiguousarray(B.T)[:, :, None] * self.adjoint[:, None, :])

    def solve(self, g: Array, noise: Array, residual: Array) -> tuple[Array, Array]:
        """`C⁻¹ residual` and `diag(Bᴴ C⁻¹ B)`."""
        xp, (rows, count) = namespace(g), residual.shape
        if self.outer is None:
            C = (self.B * g.T[:, None, :]) @ self.adjoint
        else:
            C = _unpacked((g.T @ self.outer).reshape(count, rows, rows), self.B.dtype)
        diagonal = C.reshape(count, rows * rows)[:, :: rows + 1]
        diagonal *= 1 + jitter(g.dtype)
        diagonal += noise[:, None]
        W = whitener(C)
        inverse = _adjoint(W) @ W
        s = (inverse @ xp.ascontiguousarray(residual.T)[:, :, None])[:, :, 0].T
        if self.outer is None:
            return s, xp.ascontiguousarray(abs2(W @ self.B).sum(axis=1).T)
        return s, self.outer @ _packed(inverse).T


def whitener(C: Array) -> Array:
    """The inverse `W` of the Cholesky factor of each matrix, so that `C⁻¹ = Wᴴ W`.

    LAPACK is slow on small matrices. Halving them leaves nearly all the work to matrix products.
    """
    if C.shape[1] <= _MOST_ELIMINATED:
        return _eliminate(C)
    half = C.shape[1] // 2
    first = whitener(C[:, :half, :half])
    below = C[:, half:, :half] @ _adjoint(first)
    second = whitener(C[:, half:, half:] - below @ _adjoint(below))
    W = namespace(C).zeros(C.shape, C.dtype)
    W[:, :half, :half], W[:, half:, half:], W[:, half:, :half] = first, second, -second @ (below @ first)
    return W


def abs2(a: Array) -> Array:
    return a.real**2 + a.imag**2 if a.dtype.kind == "c" else a * a


def _eliminate(C: Array) -> Array:
    """Row operations take `[C, I]` to `[Lᴴ, W]`. Each column of `W` takes the place of one just cleared."""
    xp, M = namespace(C), C.transpose(1, 2, 0).copy()
    for i in range(len(M)):
        row = M[i]
        scale = 1 / xp.sqrt(row[i].real)
        row[i] = 1
        row *= scale
        factors = M[i + 1 :, i] * scale
        M[i + 1 :, i] = 0
        M[i + 1 :] -= factors[:, None] * row
        row[i + 1 :] = 0
    return xp.ascontiguousarray(M.transpose(2, 0, 1))


def _adjoint(matrices: Array) -> Array:
    return matrices.conj().transpose(0, 2, 1)


def _packed(hermitian: Array) -> Array:
    real = hermitian.real + hermitian.imag if hermitian.dtype.kind == "c" else hermitian
    return real.reshape(len(real), -1)


def _unpacked(packed: Array, dtype: np.dtype) -> Array:
    if dtype.kind != "c":
        return packed
    xp = namespace(packed)
    packed *= 0.5
    hermitian, transposed = xp.empty(packed.shape, dtype), packed.transpose(0, 2, 1)
    xp.add(packed, transposed, out=hermitian.real)
    xp.subtract(packed, transposed, out=hermitian.imag)
    return hermitian
