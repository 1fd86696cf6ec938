"""Simulated measurements."""

import math

import numpy as np

from cuss.device import Array, checks, is_sparse, like, namespace, select, to_backend
from cuss.device.random import Seed, Stream, drawing_device
from cuss.device.threads import sparing_blas
from cuss.matrices.operator import apply, check_map, placed


def measure(
    A: Array,
    x: Array,
    noise_var: float = 0,
    seed: Seed = None,
    *,
    first: int = 0,
    antennas: bool = False,
    device: str | None = None,
) -> Array:
    """`y = A x + noise` for signals `(..., n)`, with the type and place of `x`.

    The noise is Gaussian with `E|noise|² = noise_var`, and complex if `A` or `x` is. A seed names an endless
    sequence of noise vectors, and `first` says where to start. With `antennas=True`, `x` is
    `(..., n, antennas)` and `y` is `(..., m, antennas)`. The work is done where `x` lies, unless `device`
    is "auto", "cuda", "cpu" or "numpy".
    """
    A = check_map("A", A)
    m, n = A.shape
    signals = _with_antennas(x, n) if antennas else checks.batch("x", x, n, f"A has {n} columns")
    checks.finite("x", signals)
    deviation = math.sqrt(checks.real("noise_var", noise_var))
    first = checks.integer("first", first, least=0)
    device = drawing_device(device or (None if namespace(signals) is np else "cuda"))
    xp, dtype = select(device), checks.working_type(A, signals)
    vectors = signals.swapaxes(-1, -2) if antennas else signals
    rows = to_backend(vectors, xp, dtype).reshape(-1, n)
    with sparing_blas(A.shape, len(rows)):
        y = apply(placed(A, xp, dtype), rows)
    if deviation:
        y, start = to_backend(y, xp, dtype), first * signals.shape[-1] if antennas else first
        Stream(seed, "noise", device).add_normal(y, start, deviation)
    y = y.reshape(*vectors.shape[:-1], m)
    return like(y.swapaxes(-1, -2) if antennas else y, x)


def _with_antennas(x: Array, n: int) -> Array:
    array = checks.numeric("x", x)
    if array.shape[-2:-1] != (n,):
        raise ValueError(f"x has shape {array.shape}; A has {n} columns, so it must be (..., {n}, antennas)")
    return array.toarray() if is_sparse(array) else array
