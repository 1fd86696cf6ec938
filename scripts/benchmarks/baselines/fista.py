"""FISTA (Beck and Teboulle) on a whole batch, in NumPy or CuPy."""

from collections.abc import Iterator

from cuss.device import Array, namespace


def iterates(A: Array, y: Array, lam: float) -> Iterator[Array]:
    """The estimates `(signals, n)` of the LASSO, one after another."""
    xp = namespace(y)
    step = float(xp.linalg.norm(A, 2)) ** -2
    back, threshold = step * A.conj(), step * lam
    x = z = xp.zeros((len(y), A.shape[1]), y.dtype)
    t = 1.0
    while True:
        v = (y - z @ A.T) @ back
        v += z
        v *= 1 - threshold / xp.maximum(abs(v), threshold)
        t, t_old = (1 + (1 + 4 * t * t) ** 0.5) / 2, t
        x, z = v, v + (t_old - 1) / t * (v - x)
        yield x
