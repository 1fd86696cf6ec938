"""LM2 on both sides of the thresholds of density evolution, and its time and memory as the matrix grows.

The memory is that of NumPy's arrays. The CPU kernel holds up to 9 bytes an edge and 30 a node besides.
"""

import tracemalloc

import numpy as np

from cuss.device import Array
from cuss.matrices.protograph import Protograph
from cuss.solvers.lm2 import lm2
from scripts.benchmarks.measure import WrongAnswer, table, timed

ENSEMBLES = {
    "(4, 8)": (Protograph.regular(4, 8), 2, 0.20889),
    "(4, 8, 16)": (Protograph.coupled(4, 8, 16), 32, 0.28714),
}
"""The protograph, its variables, and its threshold."""

SHAPES = ((1, 102_400), (1, 1_024_000), (1000, 1024), (8000, 128))
"""Signals, and their length."""

HEADER = [
    *("matrix", "signals", "n", "sparsity", "y"),
    *("verified", "iterations", "s", "CPU s", "ns an edge", "array MB"),
]


def measure(H: Array, signals: int, sparsity: float, dtype: str) -> list[str]:
    rng, n = np.random.default_rng(0), H.shape[1]
    x = rng.standard_normal((signals, n)) * (rng.random((signals, n)) < sparsity)
    y = np.ascontiguousarray(x @ H.T, dtype)
    tracemalloc.start()
    result = lm2(H, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    if not np.abs(result.x - x * result.verified).max() < 1000 * np.finfo(dtype).eps:
        raise WrongAnswer(f"lm2 verified a wrong value at n = {n}, sparsity {sparsity}, {dtype}")
    _, wall, cpu = timed(lm2, H, y)
    problem = [f"{signals:,}", f"{n:,}", f"{sparsity:.3f}", dtype]
    outcome = [f"{result.verified.mean():.4f}", f"{result.iterations.mean():.0f}"]
    cost = [f"{wall:.3f}", f"{cpu:.3f}", f"{1e9 * wall / (signals * H.nnz):.0f}", f"{peak / 1e6:.0f}"]
    return problem + outcome + cost


def report() -> str:
    rows = []
    for name, (graph, variables, threshold) in ENSEMBLES.items():
        for signals, n in SHAPES:
            H = graph.lift(n // variables, seed=0)
            for offset, dtype in ((-0.02, "float64"), (0.02, "float64"), (-0.02, "float32")):
                rows.append([name, *measure(H, signals, threshold + offset, dtype)])
    return f"LM2 by messages, 0.02 below and above the threshold.\n\n{table(HEADER, rows)}"
