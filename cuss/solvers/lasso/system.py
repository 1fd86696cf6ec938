"""The matrix as the iteration wants it: `B = R A / scale`, with a diagonal bound on `B Bᴴ`.

`scale` gives the columns unit norm, and `R` is a rotation, so neither changes the problem. The closer the
bound is to `B Bᴴ`, the fewer iterations it takes.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cuss.device import Array, Backend, is_sparse, namespace, real_dtype, to_backend, to_host
from cuss.solvers.lasso.groups import Groups

_LEAST_SCALE = 1e-15  # of the largest: keeps the penalty's weights well inside float32
_LANCZOS_MARGIN = 1.1  # Lanczos approaches an eigenvalue from below


@dataclass(frozen=True)
class System:
    B: Array
    """`(rows, n)`: an array or a `Reflected`."""
    bound: Array
    """`(rows,)`: `diag(bound) − B Bᴴ` is positive semi-definite."""
    rotate: Callable[[Array], Array]
    """`R y` for measurements `(signals, m)`."""


@dataclass(frozen=True)
class Reflected:
    """`(I − 2 w wᴴ) A` for a unit column `w`, or `A (I − 2 w wᴴ)`, as products alone."""

    A: Array
    w: Array
    from_left: bool = True

    @property
    def shape(self) -> tuple[int, int]:
        return self.A.shape

    def reflect(self, columns: Array) -> Array:
        return columns - self.w @ (2 * (self.w.T.conj() @ columns))

    def __matmul__(self, columns: Array) -> Array:
        return self.reflect(self.A @ columns) if self.from_left else self.A @ self.reflect(columns)


def adjoint(matrix: Array) -> Array:
    if isinstance(matrix, Reflected):
        return Reflected(adjoint(matrix.A), matrix.w, not matrix.from_left)
    transposed = matrix.T.tocsr() if is_sparse(matrix) else matrix.T
    return transposed.conj() if matrix.dtype.kind == "c" else transposed


def normalise(A: Array, groups: Groups | None, xp: Backend, dtype: np.dtype) -> tuple[Array, np.ndarray]:
    """`A / scale` on `xp`, and `scale`. A group shares one scale, or shrinking it has no closed form."""
    dtype = dtype if A.dtype.kind == "c" else real_dtype(dtype)
    A = to_backend(to_host(A).astype(dtype), np) if is_sparse(A) else to_backend(A, xp, dtype)
    peak = float(abs(A).max()) or 1.0
    energy = to_host(_energy(A / peak, axis=0))
    scale = peak * np.sqrt(groups.mean(energy) if groups else energy)
    largest = scale.max() or 1.0
    scale = np.where(scale > 0, np.maximum(scale, _LEAST_SCALE * largest), largest)
    inverse = to_backend(1 / scale, namespace(A), real_dtype(dtype))
    return to_backend(A.multiply(inverse) if is_sparse(A) else A * inverse, xp), scale


def diagonalise(A: Array) -> System:
    """Rotate onto the eigenvectors of `A Aᴴ`, which makes the bound exact. It costs `m n min(m, n)`.

    A tall matrix keeps `n` rows. The others would only add a constant to the objective.
    """
    xp, dtype = namespace(A), A.dtype
    B = (A.toarray() if is_sparse(A) else A).astype(np.result_type(dtype, np.float64))
    Q, B = xp.linalg.qr(B) if B.shape[0] > B.shape[1] else (None, B)
    eigenvalues, U = xp.linalg.eigh(B @ adjoint(B))
    rotation = (U if Q is None else Q @ U).conj().astype(dtype)
    bound = xp.maximum(eigenvalues, 0) + 1e-14 * eigenvalues[-1]
    return System((adjoint(U) @ B).astype(dtype), bound.astype(real_dtype(dtype)), lambda y: y @ rotation)


def deflate(A: Array) -> System:
    """Bound `B Bᴴ` by a multiple of its diagonal, found with some fifty products.

    A non-zero mean gives `A` one huge singular value, which would dictate that multiple. So a reflection
    first gathers the leading singular vector into a single row.
    """
    xp, AH = namespace(A), adjoint(A)
    _, w = _leading(lambda u: A @ (AH @ u), A, steps=6)
    pivot = int(abs(w).argmax())
    w[pivot] += w[pivot] / abs(w[pivot])
    w /= xp.linalg.norm(w)
    B = Reflected(A, w)

    # The diagonal of (I − 2wwᴴ) A Aᴴ (I − 2wwᴴ), floored where it has cancelled.
    image, energy = A @ (AH @ w), to_backend(_energy(A, axis=1), xp)[:, None]
    overlap = (w.conj() * image).real
    diagonal = energy - 4 * overlap + 4 * abs(w) ** 2 * overlap.sum()
    diagonal = xp.maximum(diagonal, 1e-5 * energy + 1e-12).astype(real_dtype(A.dtype))

    BH, balance = Reflected(AH, w, from_left=False), diagonal**-0.5
    multiple, _ = _leading(lambda u: balance * (B @ (BH @ (balance * u))), A, steps=20)
    return System(B, _LANCZOS_MARGIN * multiple * diagonal[:, 0], lambda y: B.reflect(y.T).T)


def _energy(A: Array, axis: int) -> Array:
    """Sums of `|A|²` in float64, where the squares of any float32 fit."""
    if is_sparse(A):
        return np.asarray(abs(to_host(A)).astype(np.float64).power(2).sum(axis)).reshape(-1)
    return namespace(A).square(abs(A), dtype=np.float64).sum(axis)


def _leading(gram: Callable[[Array], Array], A: Array, steps: int) -> tuple[float, Array]:
    """The largest eigenvalue of an `m x m` Gram operator, and its vector `(m, 1)`, by Lanczos' method."""
    xp, m = namespace(A), A.shape[0]
    basis, images = (xp.zeros((min(steps, m), m), A.dtype).T for _ in range(2))
    u = to_backend(np.random.default_rng(0).standard_normal((m, 1)), xp, A.dtype)
    for step in range(basis.shape[1]):
        for _ in range(2):  # one pass leaves rounding errors that are not orthogonal
            u = u - basis @ (adjoint(basis) @ u)
            u /= xp.maximum(xp.linalg.norm(u), 1e-18)
        basis[:, step : step + 1] = u
        images[:, step : step + 1] = u = gram(u)
    values, vectors = np.linalg.eigh(to_host(adjoint(basis) @ images))
    # With A = 0 every vector is a leading one, and only the first of the basis is not zero.
    return float(values[-1]), basis @ xp.asarray(vectors[:, -1:]) if values[-1] > 0 else basis[:, :1].copy()
