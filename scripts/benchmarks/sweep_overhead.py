"""How much a sweep spends on top of its solver."""

import tempfile
from pathlib import Path

from cuss import sweep
from scripts.benchmarks.case import NOISE_VAR, SPARSITY
from scripts.benchmarks.measure import table, timed

CASES = [(12, 40, 200_000), (60, 200, 20_000)]
SOLVERS = [{"name": "amp"}, {"name": "lasso", "lam": 1.5}]


def overhead(m: int, n: int, trials: int, solver: dict[str, object]) -> list[str]:
    signal = {"prior": "bernoulli-gaussian", "n": n, "p": SPARSITY, "dtype": "complex64"}
    parts = {"signal": signal, "matrix": {"kind": "gaussian", "m": m}, "solver": solver}
    with tempfile.TemporaryDirectory() as folder:
        sweep.run({"trials": 1, **parts}, Path(folder, "warm-up.db"))
        study = {"trials": trials, "noise_var": NOISE_VAR, **parts}
        outcome, wall, _ = timed(sweep.run, study, Path(folder, "runs.db"))
    (row,), whole = outcome.rows, wall / trials
    figures = f"{trials:,}", f"{1e6 * row['time']:.1f}", f"{whole / row['time'] - 1:.0%}"
    return [f"{solver['name']}, {m} x {n}", *figures]


def report() -> str:
    rows = [overhead(*case, solver) for case in CASES for solver in SOLVERS]
    return table(["problem", "trials", "solver, µs a signal", "all else, on top"], rows)
