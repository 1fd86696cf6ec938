"""The rules that both back ends follow, and the arrays that they work on.

A variable sends either an unverified 0 or its verified value. The second *releases* the edge: the check
subtracts that term from its measurement for good. With r what is left of the measurement, the check sends
r / h along an unreleased edge of entry h, as verified if that edge is its last.

A variable takes its value from a message that is verified, or zero, or equal to another. Peeling then
releases all its edges. In the paper's rules an edge is released only once the messages on the *other* edges
prove the value.

Every number carries the variance of its rounding error, and "equal" means within SIGMAS standard deviations.
Of the messages that prove a value the most precise is taken, since errors grow along chains of subtractions.
Work is in double precision, in units where each column's largest entry and the median non-zero |y| are 1.
"""

from dataclasses import dataclass, replace
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from cuss.device import Array
from cuss.solvers.tanner import Tanner

SIGMAS = 4.0
COARSEST = 1e-3
"""A message is ignored if its tolerance exceeds this, both as it is and as a share of its value."""
REACH = 16
"""A message is compared with this many that follow it, so that heavy columns do not cost their square."""


class Rules(IntEnum):
    MESSAGES = 0
    PEEL = 1
    PEEL_ON_MATCHES = 2
    """One message proves nothing, so that one wrong value cannot spread."""


@dataclass(frozen=True)
class Graph:
    """The matrix with its columns scaled. The products act on a row for each signal."""

    edges: Tanner
    column_scale: np.ndarray
    matrix: Array
    power: Array
    """The squared moduli of `matrix`."""
    pattern: Array
    repeats_entries: bool
    """Whether equal values of a signal can cancel or imitate one another, as with entries of ±1."""

    @classmethod
    def of(cls, H: Array, dtype: np.dtype) -> "Graph":
        from scipy import sparse

        edges = Tanner.of(H, dtype)
        size = np.abs(edges.value)
        scale = np.zeros(edges.shape[1])
        np.maximum.at(scale, edges.variable, size)
        scale[scale == 0] = 1
        edges = replace(edges, value=edges.value / scale[edges.variable])
        matrix, power, pattern = (
            sparse.csr_array((entries, edges.variable, edges.check_starts), edges.shape)
            for entries in (edges.value, abs2(edges.value), np.ones(len(size), np.int32))
        )
        sample = size[:: 1 + len(size) // 1000]
        return cls(edges, scale, matrix, power, pattern, len(np.unique(sample)) < 0.99 * len(sample))

    def per_check(self, marked: np.ndarray) -> np.ndarray:
        """How many marked variables each check has."""
        return times(self.pattern, marked)

    def per_variable(self, marked: np.ndarray) -> np.ndarray:
        """How many marked checks each variable has."""
        return times(self.pattern.T, marked)


class Measurements(NamedTuple):
    y: np.ndarray
    """`(signals, m)`, and 0 where erased."""
    variance: np.ndarray
    """`(signals, m)`: of the rounding error, and infinite where erased."""
    unit: np.ndarray
    """`(signals,)`: the relative rounding error of the sums that made `y`."""

    def take(self, rows: np.ndarray) -> "Measurements":
        return Measurements(*(array[rows] for array in self))


class Values(NamedTuple):
    """`(signals, n)` each, and 0 where not `known`."""

    x: np.ndarray
    variance: np.ndarray
    known: np.ndarray

    def take(self, rows: np.ndarray) -> "Values":
        return Values(*(array[rows] for array in self))

    def only(self, kept: np.ndarray) -> "Values":
        return Values(np.where(kept, self.x, 0), np.where(kept, self.variance, 0), self.known & kept)


def residuals(graph: Graph, data: Measurements, values: Values) -> tuple[np.ndarray, np.ndarray]:
    """`y - H x` and the variance of its rounding error."""
    return data.y - times(graph.matrix, values.x), data.variance + times(graph.power, values.variance)


def times(matrix: Array, rows: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray((matrix @ rows.T).T)


def abs2(a: np.ndarray) -> np.ndarray:
    return a.real**2 + a.imag**2 if a.dtype.kind == "c" else a * a
