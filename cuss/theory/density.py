"""Thresholds and EXIT values of protographs, for the LM2 decoder and for the erasure channel."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from cuss.device import checks
from cuss.matrices.protograph import Protograph
from cuss.theory.bracket import bracketed
from cuss.theory.evolution import Evolution, Runs
from cuss.theory.search import Search, default_iterations, narrow

PRECISION = 1e-5
_FINEST = 1e-8
_BATCH_TERMS = 4_000_000


def lm2_threshold(
    graph: Any,
    erasure: Any = 0,
    *,
    precision: float = PRECISION,
    max_iter: int | None = None,
    device: str | None = None,
) -> Any:
    """The greatest sparsity at which LM2 verifies all of a signal, on large lifts of a protograph.

    `graph` is a `Protograph`, a base matrix or a list of them. `erasure`, the paper's p, subtracts from the
    threshold, down to 0. The result is a `Threshold`, a float with `lower`, `upper` and `precision`, or for
    several an array `(graphs, *erasure.shape)` with the same attributes. If `max_iter` iterations do not
    reach `precision`, there is a warning, and the bracket is wider but still holds the threshold.
    """
    erasure = checks.reals("erasure", erasure, 0, 1)
    ends = _brackets(graph, True, precision, max_iter, device)
    return bracketed(*(np.maximum(np.subtract.outer(end, erasure), 0) for end in ends))


def bec_threshold(
    graph: Any, *, precision: float = PRECISION, max_iter: int | None = None, device: str | None = None
) -> Any:
    """The greatest erasure probability that belief propagation corrects. See `lm2_threshold`."""
    return bracketed(*_brackets(graph, False, precision, max_iter, device))


def lm2_exit(
    graph: Any, sparsity: Any, erasure: Any = 0, *, max_iter: int | None = None, device: str | None = None
) -> Any:
    """The EXIT-like value: the probability that a variable's checks do not verify it, at the fixed point.

    That is, none sends a verified message and at most one a correct one. `sparsity` and `erasure` broadcast
    together, and a list of graphs adds a first axis.
    """
    sparsity, erasure = checks.reals("sparsity", sparsity, 0, 1), checks.reals("erasure", erasure, 0, 1)
    try:
        channel = sparsity + erasure
    except ValueError:
        shapes = f"sparsity has shape {sparsity.shape} and erasure {erasure.shape}"
        raise ValueError(f"{shapes}; they must broadcast together") from None
    if (channel > 1 + 1e-12).any():
        raise ValueError(f"sparsity + erasure is {channel.max():g}; it must be at most 1")
    return _exits(graph, np.minimum(channel, 1), True, max_iter, device)


def bec_exit(graph: Any, erasure: Any, *, max_iter: int | None = None, device: str | None = None) -> Any:
    """The probability that all of a variable's checks send erasures, at the fixed point. See `lm2_exit`."""
    return _exits(graph, checks.reals("erasure", erasure, 0, 1), False, max_iter, device)


def _brackets(
    graph: Any, lm2: bool, precision: float, max_iter: int | None, device: str | None
) -> tuple[np.ndarray, np.ndarray]:
    precision = checks.real("precision", precision, _FINEST, 0.1)
    max_iter, (bases, shape), evolution = _limit(max_iter), _bases(graph), Evolution(lm2, device)
    searches = [Search(base, lm2, 2 * precision, max_iter) for base in bases]
    narrow(searches, evolution)
    for search in searches:
        if not search.narrow:
            warnings.warn(
                f"after {search.iterations:,} iterations a threshold is only known to lie between "
                f"{search.lower:.8f} and {search.upper:.8f}; raise max_iter to narrow that",
                RuntimeWarning,
                stacklevel=3,
            )
    return np.reshape([s.lower for s in searches], shape), np.reshape([s.upper for s in searches], shape)


def _exits(graph: Any, channel: np.ndarray, lm2: bool, max_iter: int | None, device: str | None) -> Any:
    max_iter, (bases, shape), evolution = _limit(max_iter), _bases(graph), Evolution(lm2, device)
    values = np.ravel(channel)
    # Below a long chain's threshold the value is 0, and a window shows that long before the wave arrives.
    searches = [Search(base, lm2, 2 * PRECISION, max_iter, values) for base in bases]
    narrow([search for search in searches if search.harder], evolution)
    exits = np.zeros((len(bases), len(values)))
    unfinished = 0
    for parts in _batches(searches, values):
        # A graph's runs, and their places in `exits`.
        batch = {Runs(searches[i].whole, values[places]): (i, places) for i, places in parts}
        done = 0
        while batch:
            limits = [max_iter or default_iterations(runs.graph) for runs in batch]
            done += evolution.advance(list(batch), max(limits) - done)
            for limit, (runs, (i, places)) in zip(limits, list(batch.items()), strict=True):
                exits[i, places] = np.where(runs.decoded, 0, np.minimum(runs.exits, 1))
                batch[runs] = i, places[running := runs.running]
                runs.keep(running)
                if done >= limit or not len(runs):
                    unfinished += len(runs)
                    del batch[runs]
    if unfinished:
        message = f"{unfinished:,} of the EXIT values were still falling, and are too high; raise max_iter"
        warnings.warn(message, RuntimeWarning, stacklevel=3)
    exits = exits.reshape((*shape, *np.shape(channel)))
    return exits if exits.ndim else float(exits)


def _batches(searches: list[Search], values: np.ndarray) -> Iterator[list[tuple[int, np.ndarray]]]:
    """The EXIT values not known to be 0, a few at a time: a graph's index and its values' indices."""
    parts, terms = [], 0
    for i, search in enumerate(searches):
        places = np.flatnonzero((values > search.lower) | (search.lower == 0))
        while len(places):
            each = search.whole.terms + 50
            count = min(len(places), -(-(_BATCH_TERMS - terms) // each))
            parts.append((i, places[:count]))
            places, terms = places[count:], terms + count * each
            if terms >= _BATCH_TERMS:
                yield parts
                parts, terms = [], 0
    yield parts


def _limit(max_iter: int | None) -> int | None:
    return None if max_iter is None else checks.integer("max_iter", max_iter)


def _bases(graph: Any) -> tuple[list[np.ndarray], tuple[int, ...]]:
    """The base matrices of one graph or of a list, and the shape of one result for each."""
    several = isinstance(graph, list | tuple) and all(map(_is_graph, graph))
    graphs = graph if several else [graph]
    bases = [(each if isinstance(each, Protograph) else Protograph(each)).base for each in graphs]
    return bases, (len(bases),) if several else ()


def _is_graph(item: Any) -> bool:
    """Tell an item of a list of graphs from a row of one base matrix."""
    if isinstance(item, list | tuple):
        return bool(item) and np.ndim(item[0]) > 0
    return isinstance(item, Protograph) or np.ndim(item) == 2
