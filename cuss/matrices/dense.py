"""Dense random matrices."""

from numpy.typing import DTypeLike

from cuss.device import Array, checks
from cuss.device.random import Seed, Stream, drawing_device

MOST_ENTRIES = 2**31


def gaussian(
    m: int, n: int, dtype: DTypeLike = "float64", seed: Seed = None, *, device: str | None = None
) -> Array:
    """An `(m, n)` matrix of independent real or complex Gaussian entries of variance 1.

    `device` is "auto", "cuda", "cpu" or "numpy". The default is the host.
    """
    m, n = checks.integer("m", m), checks.integer("n", n)
    if m * n > MOST_ENTRIES:
        raise ValueError(f"m is {m} and n is {n}; a dense matrix may have at most 2³¹ entries")
    checked = checks.float_type(dtype)
    return Stream(seed, "matrix", drawing_device(device)).normal(range(m), n, checked)
