"""Simulated measurements."""

import math

from cuss.device import Array, checks, is_sparse, like, namespace, to_backend
from cuss.device.random import Seed, Stream, in_slabs
from cuss.matrices.operator import apply, check_map, placed


def measure(
    A: Array, x: Array, noise_var: float = 0, seed: Seed = None, *, first: int = 0, antennas: bool = False
) -> Array:
    """`y = A x + noise` for signals `(..., n)`, with the type and place of `x`.

    The noise is Gaussian with `E|noise|² = noise_var`, and complex if `A` or `x` is. A seed names an endless
    sequence of noise vectors, and `first` says where to start. With `antennas=True`, `x` is
    `(..., n, antennas)` and `y` is `(..., m, antennas)`.
    """
    A = check_map("A", A)
    m, n = A.shape
    signals = _with_antennas(x, n) if antennas else checks.batch("x", x, n, f"A has {n} columns")
    checks.finite("x", signals)
    deviation = math.sqrt(checks.real("noise_var", noise_var))
    first = checks.integer("first", first, least=0)
    xp, dtype = namespace(signals), checks.working_type(A, signals)
    vectors = signals.swapaxes(-1, -2) if antennas else signals
    y = apply(placed(A, xp, dtype), to_backend(vectors, xp, dtype).reshape(-1, n))
    if deviation:
        stream = Stream(seed, "noise", xp)
        start = first * signals.shape[-1] if antennas else first
        y += in_slabs(
            lambda rows: deviation * stream.normal(rows, m, dtype), range(start, start + len(y)), m, xp
        )
    y = y.reshape(*vectors.shape[:-1], m)
    return like(y.swapaxes(-1, -2) if antennas else y, x)


def _with_antennas(x: Array, n: int) -> Array:
    array = checks.numeric("x", x)
    if array.shape[-2:-1] != (n,):
        raise ValueError(f"x has shape {array.shape}; A has {n} columns, so it must be (..., {n}, antennas)")
    return array.toarray() if is_sparse(array) else array
