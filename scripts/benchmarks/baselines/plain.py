"""What a user would write for a whole batch. The same code runs on NumPy, CuPy and torch, which is `xp`."""

import math
from typing import Any

from cuss.device import Array, namespace


def fista(xp: Any, A: Array, lam: float, step: float) -> Any:
    """FISTA (Beck and Teboulle) for the LASSO, as a function of `y` and the number of iterations."""
    back, threshold = step * A.conj(), step * lam

    def solve(y: Array, iterations: int) -> Array:
        x = z = 0
        residual, t = y, 1.0
        for _ in range(iterations):
            v = residual @ back
            v += z
            v *= 1 - threshold / xp.clip(abs(v), threshold, None)
            t, t_old = (1 + (1 + 4 * t * t) ** 0.5) / 2, t
            x, z = v, v + (t_old - 1) / t * (v - x)
            residual = y - z @ A.T
        return x

    return solve


def amp(xp: Any, A: Array, sparsity: float, is_complex: bool) -> Any:
    """AMP with a Bernoulli-Gaussian denoiser, where entries of `A` and non-zeros of `x` have variance 1."""
    m, half = len(A), 1 if is_complex else 0.5
    A = A / math.sqrt(m)
    back, odds = A.conj(), math.log((1 - sparsity) / sparsity)

    def solve(y: Array, iterations: int) -> Array:
        x, z = 0, (y := y / math.sqrt(m))
        for _ in range(iterations):
            v = (abs(z) ** 2).mean(1, keepdims=True)
            r = x + z @ back
            gain, power = 1 / (1 + v), abs(r) ** 2
            activity = 1 / (1 + xp.exp(odds + half * xp.log1p(1 / v) - power * (half * gain / v)))
            x = r * (activity * gain)
            variance = activity * (gain * v + (1 - activity) * gain**2 * power)
            z = y - x @ A.T + z * (variance.sum(1, keepdims=True) / (m * v))
        return x

    return solve


def on_arrays(make: Any, A: Array, *arguments: Any) -> Any:
    return make(namespace(A), A, *arguments)


def on_torch(make: Any, A: Array, *arguments: Any) -> Any:
    import torch

    solve = make(torch, torch.from_dlpack(A), *arguments)
    return torch.inference_mode()(lambda y, iterations: solve(torch.from_dlpack(y), iterations))
