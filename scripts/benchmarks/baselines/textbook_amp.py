"""Complex AMP with a Bernoulli-Gaussian denoiser on a whole batch, in NumPy or CuPy."""

import math

from cuss.device import Array, namespace


def textbook_amp(A: Array, y: Array, sparsity: float, iterations: int) -> Array:
    """The estimates `(signals, n)`, for entries of `A` and non-zeros of `x` that have variance 1."""
    xp, (m, n) = namespace(y), A.shape
    A, y = A / math.sqrt(m), y / math.sqrt(m)
    back, odds = A.conj(), math.log((1 - sparsity) / sparsity)
    x, z = xp.zeros((len(y), n), y.dtype), y
    for _ in range(iterations):
        v = (abs(z) ** 2).mean(1, keepdims=True)
        r = x + z @ back
        gain, power = 1 / (1 + v), abs(r) ** 2
        activity = 1 / (1 + xp.exp(odds + xp.log1p(1 / v) - power * (gain / v)))
        x = r * (activity * gain)
        variance = activity * (gain * v + (1 - activity) * gain**2 * power)
        z = y - x @ A.T + z * (variance.sum(1, keepdims=True) / (m * v))
    return x
