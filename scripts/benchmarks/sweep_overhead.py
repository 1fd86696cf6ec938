"""How much a sweep spends on top of its solver: `python -m scripts.benchmarks.sweep_overhead`."""

import tempfile
import time
from pathlib import Path

from cuss import sweep
from scripts.benchmarks.case import NOISE_VAR, SPARSITY
from scripts.benchmarks.measure import table

CASES = [(12, 40, 200_000), (60, 200, 20_000)]
SOLVERS = [{"name": "amp"}, {"name": "lasso", "lam": 1.5}]


def overhead(m: int, n: int, trials: int, solver: dict[str, object]) -> list[str]:
    signal = {"prior": "bernoulli-gaussian", "n": n, "p": SPARSITY, "dtype": "complex64"}
    parts = {"signal": signal, "matrix": {"kind": "gaussian", "m": m}, "solver": solver}
    with tempfile.TemporaryDirectory() as folder:
        sweep.run({"trials": 1, **parts}, Path(folder, "warm-up.db"))
        start = time.perf_counter()
        (row,) = sweep.run({"trials": trials, "noise_var": NOISE_VAR, **parts}, Path(folder, "runs.db")).rows
        whole = (time.perf_counter() - start) / trials
    figures = f"{trials:,}", f"{1e6 * row['time']:.1f}", f"{whole / row['time'] - 1:.0%}"
    return [f"{solver['name']}, {m} x {n}", *figures]


if __name__ == "__main__":
    rows = [overhead(*case, solver) for case in CASES for solver in SOLVERS]
    print(table(["problem", "trials", "solver, µs a signal", "all else, on top"], rows))
