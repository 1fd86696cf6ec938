"""Which decoded values the measurements really support.

The rules take every coincidence as proof. That is sound for exact measurements of values from a continuous
distribution. Rounding, noise and repeated values all break it, and the less a signal looks like that ideal,
the more checks must confirm a value.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from cuss.solvers.lm2.frontier import checks_of, distinct, variables_of
from cuss.solvers.lm2.method import SIGMAS, Graph, Measurements, Rules, Values, abs2, residuals

Decode: TypeAlias = Callable[[Measurements, Values, Rules, int], tuple[Values, np.ndarray]]

NO_LIMIT = 2**31 - 2
_FINE = 1e-9  # below this tolerance, a match by chance is not to be expected
_SAME = 1e-13
_MOST_REPAIRS = 32
_ENOUGH_VALUES = 32  # with fewer non-zeros in sight, repeated ones may have gone unnoticed


class Audit(NamedTuple):
    """The checks, `(signals, m)`, whose variables are all known."""

    confirms: np.ndarray
    contradicts: np.ndarray
    coarse: np.ndarray
    """`(signals,)`: whether some tolerance is wide enough for a match by chance."""


def audit(graph: Graph, data: Measurements, values: Values) -> Audit:
    residual, variance = residuals(graph, data, values)
    measured = np.isfinite(data.variance)
    closed = measured & (graph.per_check(~values.known) == 0)
    # The decoder summed in another order: what it found just equal must not now be just unequal.
    fits = (abs2(residual) <= (2 * SIGMAS) ** 2 * variance) & np.isfinite(variance)
    coarse = (measured & (variance > (_FINE / SIGMAS) ** 2)).any(axis=1)
    return Audit(closed & fits, closed & ~fits, coarse)


def repair(
    graph: Graph, data: Measurements, values: Values, decode: Decode, allowed: np.ndarray
) -> np.ndarray:
    """Withdraw contradicted values and decode them again, in place. Returns the signals that had any.

    In single precision a long signal meets a few matches by chance. Each spoils a small tree of values,
    whose leaves contradict their checks. A round replaces the leaves, from pairs of matching messages where
    it can, which exposes the next layer.
    """
    contradicts = audit(graph, data, values).contradicts
    troubled = np.count_nonzero(contradicts, axis=1) > 0
    rows = np.flatnonzero(troubled & allowed)
    contradicts = contradicts[rows]
    fewest, failures = _faults(values.take(rows), contradicts), np.zeros(len(rows), int)
    for _round in range(_MOST_REPAIRS):
        if not len(rows):
            break
        some, trial = data.take(rows), values.take(rows)
        trial = trial.only(~_suspects(graph, contradicts, failures))
        for rules in (Rules.PEEL_ON_MATCHES, Rules.PEEL):
            trial, _ = decode(some, trial, rules, NO_LIMIT)
        for array, repaired in zip(values, trial, strict=True):
            array[rows] = repaired
        contradicts = audit(graph, some, trial).contradicts
        left = _faults(trial, contradicts)
        failures = np.where(left < 0.95 * fewest, 0, failures + 1)
        again = contradicts.any(axis=1) & (failures < 4)
        rows, contradicts, failures = rows[again], contradicts[again], failures[again]
        fewest = np.minimum(fewest, left)[again]
    return troubled


def _faults(values: Values, contradicts: np.ndarray) -> np.ndarray:
    return (~values.known).sum(axis=1) + contradicts.sum(axis=1)


def _suspects(graph: Graph, contradicts: np.ndarray, failures: np.ndarray) -> np.ndarray:
    """Values contradicted twice, or all within a step of a contradiction for each round without progress."""
    suspects = graph.per_variable(contradicts) >= np.where(failures, 1, 2)[:, None]
    for steps in range(1, failures.max()):
        suspects |= (failures > steps)[:, None] & (graph.per_variable(graph.per_check(suspects) > 0) > 0)
    return suspects


def supported(
    graph: Graph, data: Measurements, values: Values, troubled: np.ndarray, discrete: np.ndarray
) -> np.ndarray:
    """The largest set of values that are each confirmed by enough checks lying wholly within the set.

    If every measurement is explained, every value stands. Otherwise a non-zero needs two checks, since one
    may be noisy. In a signal that is coarsely rounded or was contradicted, every value needs all its checks,
    or all but one if that leaves three. In a signal with repeated values it needs them all. Where too few
    values are known to tell whether they repeat, each must begin with three: fewer may be cancellations.
    """
    confirms, contradicts, coarse = audit(graph, data, values)
    measured = np.isfinite(data.variance)
    degree = graph.per_variable(measured)
    explained = (confirms == measured).all(axis=1)
    needed = np.where((coarse | troubled)[:, None], degree - (degree > 3), 0)
    candidates = values.known & (graph.per_variable(contradicts) == 0)
    if graph.repeats_entries and not explained.all():
        trusted = explained | (np.count_nonzero(values.x, axis=1) >= _ENOUGH_VALUES)
        candidates &= trusted[:, None] | (graph.per_variable(confirms) >= 3)
        repeated = discrete | _repeats(graph, data, values, coarse) | _on_lattice(data)
        repeated |= _echoes(graph, data, values, ~(repeated | coarse | explained))
        needed = np.where(repeated[:, None], degree, needed)
    needed = np.maximum(needed, 2 * (values.x != 0)) * ~explained[:, None]
    return _core(graph, candidates, confirms, needed)


def _repeats(graph: Graph, data: Measurements, values: Values, coarse: np.ndarray) -> np.ndarray:
    """Whether moduli recur: among the values, or in more measurements than one variable has."""
    heaviest = max(1, int(np.diff(graph.edges.variable_starts).max()))
    found = np.zeros(len(coarse), bool)
    for array, gap in ((values.x, 1), (data.y, heaviest)):
        sizes = np.sort(np.abs(array), axis=1)
        lower, upper = sizes[:, :-gap], sizes[:, gap:]
        equal = (upper - lower < np.maximum(_SAME, data.unit)[:, None] * lower).sum(axis=1)
        # Rounded values recur by chance, but most do not.
        found |= equal > np.where(coarse, np.count_nonzero(sizes, axis=1) // 10, 0)
    return found


def _echoes(graph: Graph, data: Measurements, values: Values, asked: np.ndarray) -> np.ndarray:
    """Whether two checks with no variable in common have the same modulus, at first or in the end."""
    m, n = graph.edges.shape
    rows, found = np.flatnonzero(asked), np.zeros(len(asked), bool)
    data = data.take(rows)
    residual, variance = residuals(graph, data, values.take(rows))
    sizes = np.abs(np.hstack([data.y, np.where(abs2(residual) > SIGMAS**2 * variance, residual, 0)]))
    order = np.argsort(sizes, axis=1)
    sizes = np.take_along_axis(sizes, order, axis=1)
    row, place = np.nonzero(np.diff(sizes, axis=1) < data.unit[:, None] * sizes[:, :-1])
    # Each pair takes a copy of the graph to itself.
    copies = np.arange(len(row)) * m
    both = np.sort(np.hstack([variables_of(graph.edges, copies + order[row, place + k] % m) for k in (0, 1)]))
    apart = np.ones(len(row), bool)
    apart[both[1:][both[1:] == both[:-1]] // n] = False
    found[rows[row[apart]]] = True
    return found


def _on_lattice(data: Measurements) -> np.ndarray:
    """Whether the measurements are small multiples of one step, as those of whole numbers in any unit are."""
    sizes = np.sort(np.abs(data.y.view(np.float64)), axis=1)
    gaps, blur = np.diff(sizes, axis=1, prepend=0), SIGMAS * data.unit[:, None] * sizes[:, -1:]
    least = gaps.min(axis=1, where=gaps > blur, initial=np.inf, keepdims=True)
    multiples = 60 * sizes / least  # the least gap may itself be up to six steps
    whole = (np.abs(multiples - np.rint(multiples)) < 1e-3).all(axis=1)
    return whole & ((gaps > blur).sum(axis=1) > 1)


def _core(graph: Graph, candidates: np.ndarray, confirms: np.ndarray, needed: np.ndarray) -> np.ndarray:
    """Drop candidates with fewer confirming checks than they need, and their checks, until none has."""
    confirms = confirms & (graph.per_check(~candidates) == 0)
    spare = (graph.per_variable(confirms) - needed).ravel()
    kept, confirms = candidates.flatten(), confirms.ravel()
    dropped = np.flatnonzero(kept & (spare < 0))
    while len(dropped):
        kept[dropped] = False
        lost = checks_of(graph.edges, dropped)
        lost = distinct(lost[confirms[lost]])
        confirms[lost] = False
        weakened = variables_of(graph.edges, lost)
        np.subtract.at(spare, weakened, spare.dtype.type(1))
        dropped = distinct(weakened[kept[weakened] & (spare[weakened] < 0)])
    return kept.reshape(candidates.shape)
