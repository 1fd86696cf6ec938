"""The limit of l1 recovery."""

import math
from typing import Any

import numpy as np

from cuss.device import checks


def donoho_tanner(sampling_ratio: Any) -> Any:
    """The most non-zeros per measurement that basis pursuit recovers from a large real Gaussian matrix.

    It is the maximum over z of `(1 - 2 ψ / δ) / (1 + z² - 2 ψ)`, with `ψ = (1 + z²) Φ(-z) - z φ(z)`.
    With Mills' ratio `M = Φ(-z) / φ(z)`, the maximum is `1 - z M`, at the z where
    `δ = 2 φ / (z + 2 φ (1 - z M))`. A number gives a float, and an array gives an array.
    """
    from scipy.special import erfcx

    ratio = checks.reals("sampling_ratio", sampling_ratio, 0, 1)
    low, high = np.zeros_like(ratio), np.full_like(ratio, 40.0)
    for _ in range(64):
        z = (low + high) / 2
        limit = 1 - z * math.sqrt(math.pi / 2) * erfcx(z / math.sqrt(2))
        density = math.sqrt(2 / math.pi) * np.exp(-z * z / 2)
        above = density > ratio * (z + density * limit)
        low, high = np.where(above, z, low), np.where(above, high, z)
    limit = np.where(ratio > 0, limit, 0.0)
    return limit if limit.ndim else float(limit)
