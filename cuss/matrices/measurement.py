"""Simulated measurements."""

import math

from cuss.device import Array, checks, like, namespace, to_backend
from cuss.device.random import Seed, Stream, in_slabs
from cuss.matrices.operator import apply


def measure(A: Array, x: Array, noise_var: float = 0, seed: Seed = None, *, first: int = 0) -> Array:
    """`y = A x + noise` for signals `(..., n)`, with the type and place of `x`.

    The noise is Gaussian with `E|noise|² = noise_var`, and complex if `A` or `x` is. A seed names an endless
    sequence of noise vectors, and `first` says where to start.
    """
    A = checks.matrix("A", A)
    m, n = A.shape
    signals = checks.batch("x", x, n, f"A has {n} columns")
    checks.finite("x", signals)
    deviation = math.sqrt(checks.real("noise_var", noise_var))
    first = checks.integer("first", first, least=0)
    xp, dtype = namespace(signals), checks.working_type(A, signals)
    y = apply(to_backend(A, xp, dtype), to_backend(signals, xp, dtype).reshape(-1, n))
    if deviation:
        stream = Stream(seed, "noise", xp)
        y += in_slabs(
            lambda rows: deviation * stream.normal(rows, m, dtype), range(first, first + len(y)), m, xp
        )
    return like(y.reshape(*signals.shape[:-1], m), x)
