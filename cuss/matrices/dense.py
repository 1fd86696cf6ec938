"""Dense random matrices."""

from numpy.typing import DTypeLike

from cuss.device import Array, checks, select
from cuss.device.random import Seed, Stream, in_slabs

MOST_ENTRIES = 2**31


def gaussian(
    m: int, n: int, dtype: DTypeLike = "float64", seed: Seed = None, *, device: str = "cpu"
) -> Array:
    """An `(m, n)` matrix of independent real or complex Gaussian entries of variance 1."""
    m, n = checks.integer("m", m), checks.integer("n", n)
    if m * n > MOST_ENTRIES:
        raise ValueError(f"m is {m} and n is {n}; a dense matrix may have at most 2³¹ entries")
    checked, xp = checks.float_type(dtype), select(device)
    stream = Stream(seed, "matrix", xp)
    return in_slabs(lambda rows: stream.normal(rows, n, checked), range(m), n, xp)
