"""A base matrix as density evolution sees it: one message for each class of equivalent edges."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

MOST_TERMS = 20_000_000


class Table(NamedTuple):
    """Output i combines `counts[j]` copies of message `edges[j]`, for j from `starts[i]` to `starts[i+1]`."""

    starts: np.ndarray
    edges: np.ndarray
    counts: np.ndarray

    def matrix(self, size: int) -> Any:
        """The sparse matrix that sums each output's terms, given `size` messages."""
        from scipy.sparse import csr_array

        return csr_array((self.counts, self.edges, self.starts), (len(self.starts) - 1, size))


@dataclass(frozen=True, eq=False)
class Graph:
    at_check: Table
    """For each edge, the other edges of its check."""
    at_variable: Table
    """For each edge, the other edges of its variable."""
    watched: Table
    """For each class of variables that must be decoded, all its edges."""
    shares: np.ndarray
    """Of those variables, in each class."""

    @property
    def size(self) -> int:
        return len(self.at_check.starts) - 1

    @property
    def terms(self) -> int:
        return len(self.at_check.edges) + len(self.at_variable.edges) + self.size


def nonzero(base: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`np.nonzero`, several times faster on a long chain's base, which is nearly empty."""
    return np.divmod(np.flatnonzero(base > 0), base.shape[1])


def reduced(base: np.ndarray, watched: np.ndarray | None = None) -> Graph:
    """The graph of `base`, whose `watched` variables, or all, must be decoded.

    Nodes that no neighbourhood tells apart always carry the same messages, so they are merged. That leaves
    one edge of a regular graph, and half of a chain with one variable at each position.
    """
    rows, columns = nonzero(base)
    counts = base[rows, columns]
    watched = np.ones(base.shape[1], bool) if watched is None else watched
    checks, variables = _classes(rows, columns, counts, len(base), watched)
    check_sizes, variable_sizes = np.bincount(checks), np.bincount(variables)
    pairs, edge = np.unique(checks[rows] * len(variable_sizes) + variables[columns], return_inverse=True)
    check, variable = np.divmod(pairs, len(variable_sizes))
    total = np.bincount(edge, counts).astype(np.int64)
    per_check, per_variable = total // check_sizes[check], total // variable_sizes[variable]
    terms = np.sum(np.bincount(check) ** 2) + np.sum(np.bincount(variable) ** 2)
    if terms > MOST_TERMS:
        raise ValueError(f"graph has squared degrees that sum to {terms:,}; the limit is {MOST_TERMS:,}")
    wanted = np.unique(variables[watched])
    return Graph(
        _table(check, per_check),
        _table(variable, per_variable),
        _table(variable, per_variable, wanted),
        variable_sizes[wanted] / watched.sum(),
    )


def has_floor(base: np.ndarray) -> bool:
    """Whether variables of degree 0 or 1 keep some variable in doubt, however good the channel is.

    A variable of degree 1 always sends doubt. A check passes on any doubt, and a variable passes it on if
    all its other edges bring it.
    """
    rows, columns = nonzero(base)
    counts = base[rows, columns]
    m, n = base.shape
    doubt = np.zeros(len(rows), bool)
    while True:
        sure = np.bincount(rows, counts * doubt, m)[rows] == doubt
        support = np.bincount(columns, counts * sure, n)
        if (support == 0).any():
            return True
        doubt, before = support[columns] == sure, doubt
        if np.array_equal(doubt, before):
            return False


def _classes(
    rows: np.ndarray, columns: np.ndarray, counts: np.ndarray, m: int, watched: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Colour refinement: split the checks and variables by their neighbours' classes until none splits."""
    # A sum of random 64-bit labels stands for a multiset of classes.
    own, other = np.random.default_rng(0).integers(2**64, size=(2, m + len(watched)), dtype=np.uint64)
    weights = counts.astype(np.uint64)

    def split(classes: np.ndarray, nodes: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
        signature = own[classes]
        np.add.at(signature, nodes, weights * other[neighbours])
        return np.unique(signature, return_inverse=True)[1]

    checks, variables, before = np.zeros(m, np.intp), watched.astype(np.intp), -1
    while True:
        checks = split(checks, rows, variables[columns])
        variables = split(variables, columns, checks[rows])
        if checks.max() + variables.max() == before:
            return checks, variables
        before = checks.max() + variables.max()


def _table(node: np.ndarray, copies: np.ndarray, whole: np.ndarray | None = None) -> Table:
    """Each edge's fellows at its `node`, or else all the edges of the nodes `whole`."""
    order = np.argsort(node, kind="stable")
    first, last = (
        np.searchsorted(node[order], node if whole is None else whole, side) for side in ("left", "right")
    )
    output = np.repeat(np.arange(len(first)), last - first)
    edges = order[np.arange(len(output)) + (last - np.cumsum(last - first))[output]]
    counts = copies[edges] - (edges == output) * (whole is None)
    kept = counts > 0
    starts = np.searchsorted(output[kept], np.arange(len(first) + 1))
    return Table(starts.astype(np.int32), edges[kept].astype(np.int32), counts[kept].astype(np.float64))
