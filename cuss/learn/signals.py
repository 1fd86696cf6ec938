"""What a network learns from: a prior, example signals, or records of activity."""

import hashlib
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from cuss.device import Array, checks, is_sparse, select, to_backend, to_host
from cuss.device.random import Stream
from cuss.priors import Prior

LEAST_EXAMPLES = 100
MOST_ENTRIES = 2**30
_SLAB = 1 << 22

Draw: TypeAlias = Callable[[range], tuple[Array, Array]]
"""Gives rows of an endless table of signals, whose active entries have power 1, and their activity."""


@dataclass(frozen=True)
class Signals:
    source: Prior | Array
    dtype: np.dtype
    rates: np.ndarray
    """`(n,)`: how often each device is active."""
    powers: np.ndarray
    """`(n,)`: `E|x|²`."""
    drawn: bool
    """Whether the channels are drawn here, so that their phases are known to be uniform."""

    @property
    def variance(self) -> float:
        """The mean power of an active entry."""
        return float(self.powers.sum() / self.rates.sum())

    def fingerprint(self) -> str:
        digest = hashlib.sha256(self.powers.tobytes())
        if isinstance(self.source, Prior):
            law = self.source.mixture(len(self.rates))
            digest.update(law.log_weights.tobytes() + law.variances.tobytes())
            digest.update(repr((law.group_size, law.p_group)).encode())
        else:
            for slab in _slabs(self.source):
                digest.update(to_host(slab).tobytes())
        return digest.hexdigest()

    def split(self, examples: int, seed: list[int], dtype: np.dtype, device: str) -> tuple[Draw, Draw]:
        """Signals to train on, and others to validate on. `examples` counts the former; 0 is endless."""
        xp = select(device)
        if isinstance(self.source, Prior):
            training, validation = (self._sampler([*seed, part], dtype, device) for part in (0, 1))
            if examples:
                x, active = training(range(examples))
                pick = _shuffled(xp.arange(examples), [*seed, 2], device)
                return lambda rows: (x[(chosen := pick(rows))], active[chosen]), validation
            return training, validation
        table = to_backend(self.source, xp)
        order = _shuffled(xp.arange(len(table)), [*seed, 2], device)(range(len(table)))
        return (
            self._reader(table, order[:examples], [*seed, 0], dtype, device),
            self._reader(table, order[examples:], [*seed, 1], dtype, device),
        )

    def _sampler(self, seed: list[int], dtype: np.dtype, device: str) -> Draw:
        # Single precision is faster, and holds any but extreme units.
        wide = self.dtype if 1e-50 < self.variance < 1e50 else np.result_type(self.dtype, np.float64)
        factor = self.variance**-0.5

        def draw(rows: range) -> tuple[Array, Array]:
            shape = len(rows), len(self.rates)
            x, active = self.source.sample_with_support(shape, wide, seed, first=rows.start, device=device)
            x *= factor
            return x.astype(dtype, copy=False), active

        return draw

    def _reader(self, table: Array, members: Array, seed: list[int], dtype: np.dtype, device: str) -> Draw:
        pick, channels = _shuffled(members, seed, device), Stream(seed, "channels", device)

        def draw(rows: range) -> tuple[Array, Array]:
            x = table[pick(rows)]
            active = x != 0
            if self.drawn:
                x = channels.normal(rows, x.shape[1], single(self.dtype)) * active
            else:
                x = x.astype(self.dtype, copy=False) * self.variance**-0.5
            return x.astype(dtype, copy=False), active

        return draw


def single(dtype: np.dtype) -> np.dtype:
    return np.dtype(np.complex64 if dtype.kind == "c" else np.float32)


def from_prior(prior: Prior, n: int, dtype: np.dtype | None) -> Signals:
    law = prior.mixture(n)
    rates = np.broadcast_to(law.p_group * np.exp(law.log_weights[1:, :, 0]).sum(axis=0), n)
    powers = np.broadcast_to(law.power[:, 0], n)
    if not (rates * powers).any():
        raise ValueError("signals is a prior with no activity; its rate and variance must be above 0")
    if rates.min() > 1 - 1e-12:
        raise ValueError("signals is a prior that is always active; there is nothing to detect")
    return Signals(prior, np.dtype(np.complex64) if dtype is None else dtype, rates, powers, drawn=True)


def from_examples(examples: object, n: int | None, dtype: np.dtype | None, variance: float) -> Signals:
    """Zeros and ones are records of activity, whose channels get `variance`. Others are the signals."""
    table = checks.numeric("signals", examples)
    if table.ndim != 2 or table.shape[1] == 0 or n not in (None, table.shape[1]):
        raise ValueError(
            f"signals has shape {table.shape}; it must be a prior, or examples of shape (count, {n or 'n'})"
        )
    count = table.shape[0]
    if count < LEAST_EXAMPLES:
        raise ValueError(
            f"signals holds {count} examples, one to a row; at least {LEAST_EXAMPLES} are needed"
        )
    if math.prod(table.shape) > MOST_ENTRIES:
        raise ValueError(f"signals has shape {table.shape}; it may have at most 2³⁰ entries")
    table = table.toarray() if is_sparse(table) else table
    checks.finite("signals", table)
    rates = sum(to_host((slab != 0).sum(axis=0)) for slab in _slabs(table)) / count
    if not rates.any():
        raise ValueError("signals holds only zeros; the examples must show some activity")
    if rates.min() == 1:
        raise ValueError("signals holds no zeros; an inactive entry must be exactly 0")
    if all(((slab == 0) | (slab == 1)).all() for slab in _slabs(table)):
        return Signals(
            table, np.dtype(np.complex64) if dtype is None else dtype, rates, variance * rates, True
        )
    if dtype is not None and dtype.kind != "c" and table.dtype.kind == "c":
        raise ValueError(f"dtype is {dtype} and signals is complex; leave dtype out")
    wide = np.result_type(table.dtype, np.float64)
    with np.errstate(over="ignore"):
        powers = sum(to_host((abs(slab.astype(wide)) ** 2).sum(axis=0)) for slab in _slabs(table)) / count
    return Signals(table, checks.working_type(table) if dtype is None else dtype, rates, powers, False)


def _slabs(table: Array) -> Iterator[Array]:
    rows = max(1, _SLAB // table.shape[1])
    return (table[start : start + rows] for start in range(0, len(table), rows))


def _shuffled(members: Array, seed: list[int], device: str) -> Callable[[range], Array]:
    """An endless sequence that passes over `members` again and again, each time in a new order."""
    xp, count = select(device), len(members)
    stream = Stream(seed, "order", device)
    passes, order = range(0), members

    def pick(rows: range) -> Array:
        nonlocal passes, order
        needed = range(rows.start // count, (rows.stop - 1) // count + 1)
        if needed != passes:
            passes, order = needed, xp.argsort(stream.uniform(needed, count), axis=1).ravel()
        start = rows.start - passes.start * count
        return members[order[start : start + len(rows)]]

    return pick
