"""Counter-based random numbers: a row is the same on every device, whichever rows are drawn with it."""

import zlib
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from cuss.device.arrays import Array, real_dtype
from cuss.device.backend import Backend
from cuss.device.launch import Kernel

Seed: TypeAlias = int | Sequence[int] | None
"""One or several non-negative integers. None draws a fresh seed."""

_RANDOM_ROWS = Kernel("random", "random_rows")
_NUMBERS_PER_COUNTER = 8
_THREADS = 256
_HOST_SLAB = 1 << 16
_DEVICE_SLAB = 1 << 24


class Stream:
    """An endless table of random numbers, named by a seed and a purpose.

    Different purposes are independent, so one seed may serve for a matrix, its signals and their noise.
    """

    def __init__(self, seed: Seed, purpose: str, xp: Backend = np) -> None:
        self._key = seed_sequence(seed, purpose).generate_state(2, np.uint64)
        self._xp = xp

    def uniform(self, rows: range, width: int) -> Array:
        """`(len(rows), width)` float64 numbers strictly between 0 and 1, of 32 random bits each."""
        if self._xp is not np:
            return self._launch(rows, width, np.dtype(np.float64), normal=False)
        return _uniform(self._bits(rows, width)[:, :width])

    def normal(self, rows: range, width: int, dtype: np.dtype) -> Array:
        """`(len(rows), width)` real or circular complex normal numbers with `E|z|² = 1`."""
        real = real_dtype(dtype)
        if dtype.kind == "c":
            pairs = self.normal(rows, 2 * width, real)
            pairs *= real.type(np.sqrt(0.5))
            return pairs.view(dtype)
        if self._xp is not np:
            return self._launch(rows, width, real, normal=True)
        bits = self._bits(rows, width)
        # Box-Muller. The logarithm is in double precision because float32 rounds the largest inputs to 1.
        radius = np.sqrt((-2 * np.log(_uniform(bits[:, 0::2]))).astype(real))
        angle = _uniform(bits[:, 1::2], 2 * np.pi).astype(real)
        numbers = np.empty(bits.shape, real)
        np.multiply(radius, np.cos(angle), out=numbers[:, 0::2])
        np.multiply(radius, np.sin(angle), out=numbers[:, 1::2])
        return numbers[:, :width]

    def _bits(self, rows: range, width: int) -> np.ndarray:
        counters = _counters(width)
        generator = np.random.Philox(key=self._key, counter=rows.start * counters)
        words = generator.random_raw(len(rows) * counters * _NUMBERS_PER_COUNTER // 2)
        return words.view(np.uint32).reshape(len(rows), counters * _NUMBERS_PER_COUNTER)

    def _launch(self, rows: range, width: int, dtype: np.dtype, normal: bool) -> Array:
        out = self._xp.empty((len(rows), width), dtype)
        counters = _counters(width)
        _RANDOM_ROWS[dtype](
            -(-len(rows) * counters // _THREADS),
            _THREADS,
            out=out,
            rows=len(rows),
            width=width,
            first_counter=rows.start * counters,
            key0=self._key[0],
            key1=self._key[1],
            normal=normal,
        )
        return out


def seed_sequence(seed: Seed, purpose: str) -> np.random.SeedSequence:
    try:
        return np.random.SeedSequence(seed, spawn_key=[zlib.crc32(purpose.encode())])
    except (TypeError, ValueError):
        raise ValueError(f"seed is {seed!r}; it must be a non-negative whole number, or None") from None


def in_slabs(draw: Callable[[range], Array], rows: range, width: int, xp: Backend) -> Array:
    """`draw(rows)`, computed a few rows at a time so that its temporary arrays stay small."""
    step = max(1, (_HOST_SLAB if xp is np else _DEVICE_SLAB) // max(width, 1))
    first = draw(rows[:step])
    if len(rows) <= step:
        return xp.ascontiguousarray(first)
    out = xp.empty((len(rows), width), first.dtype)
    out[:step] = first
    for start in range(step, len(rows), step):
        out[start : start + step] = draw(rows[start : start + step])
    return out


def _counters(width: int) -> int:
    return -(-width // _NUMBERS_PER_COUNTER)


def _uniform(bits: np.ndarray, span: float = 1.0) -> np.ndarray:
    numbers = bits + 0.5
    numbers *= span * 2.0**-32
    return numbers
