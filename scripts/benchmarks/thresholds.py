"""The time that LM2 thresholds take."""

import numpy as np

from cuss import theory
from cuss.matrices.protograph import Protograph
from scripts.benchmarks.measure import Timing, WrongAnswer, table, timed

# Expected values are from a separate implementation of the paper's four-state equations.
FIGURE_5 = (
    [Protograph.coupled(4, 4 * k, 1000) for k in range(2, 11)],
    [0.28700, 0.17021, 0.11993, 0.09222, 0.07476, 0.06278, 0.05407, 0.04746, 0.04228],
)
CASES = {
    "(4, 4k), k = 2 to 10": (
        [Protograph.regular(4, 4 * k) for k in range(2, 11)],
        [0.20889, 0.12926, 0.09332, 0.07303, 0.06003, 0.05100, 0.04436, 0.03927, 0.03524],
    ),
    "(4, 8, chain), chain = 2 to 64": (
        [Protograph.coupled(4, 8, chain) for chain in (2, 3, 4, 8, 16, 32, 64)],
        [0.68897, 0.50662, 0.41946, 0.30945, 0.28714, 0.28701, 0.28700],
    ),
    "(4, 8, 100) alone": ([Protograph.coupled(4, 8, 100)], [0.28700]),
    "(4, 4k, 1000), k = 2 to 10": FIGURE_5,
}


def measure(graphs: list[Protograph], expected: list[float]) -> tuple[Timing, float]:
    """The thresholds with their times, and how far they are from the reference."""
    timing = timed(theory.lm2_threshold, graphs)
    if not (error := np.abs(timing.result - expected).max()) < 1e-4:
        raise WrongAnswer(f"a threshold is off by {error:.1e}")
    return timing, error


def report() -> str:
    theory.lm2_threshold(Protograph.regular(4, 8))  # imports and compiles
    rows = []
    for name, case in CASES.items():
        (found, wall, cpu), error = measure(*case)
        rows.append([name, f"{found.precision.max():.1e}", f"{error:.1e}", f"{wall:.3f}", f"{cpu:.3f}"])
    return table(["graphs", "precision", "off the reference by", "seconds", "CPU seconds"], rows)
