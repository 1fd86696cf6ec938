"""Steps between sets of nodes, at a cost that follows the size of the sets and not of the graph.

The signals of a batch are disjoint copies of the graph: node `i` of signal `s` is `s * nodes + i`.
"""

import numpy as np

from cuss.solvers.lm2.method import Graph


def spans(starts: np.ndarray, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every position from `starts[node]` up to `starts[node + 1]`, and the index in `nodes` of its owner."""
    first = starts[nodes]
    lengths = starts[nodes + 1] - first
    owner = np.repeat(np.arange(len(nodes)), lengths)
    return np.arange(len(owner)) + (first - np.cumsum(lengths) + lengths)[owner], owner


def variables_of(graph: Graph, checks: np.ndarray) -> np.ndarray:
    m, n = graph.shape
    signal, check = np.divmod(checks, m)
    edge, owner = spans(graph.rows.indptr, check)
    return (signal * n)[owner] + graph.rows.indices[edge]


def checks_of(graph: Graph, variables: np.ndarray) -> np.ndarray:
    m, n = graph.shape
    signal, variable = np.divmod(variables, n)
    slot, owner = spans(graph.columns.indptr, variable)
    return (signal * m)[owner] + graph.columns.indices[slot]


def distinct(nodes: np.ndarray) -> np.ndarray:
    """`np.unique`, which is several times slower on integers."""
    nodes = np.sort(nodes)
    return nodes[np.diff(nodes, prepend=-1) > 0]
