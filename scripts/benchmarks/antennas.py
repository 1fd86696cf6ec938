"""Error and time of the detectors for several antennas."""

from collections.abc import Iterator

import numpy as np

from cuss import matrices, measure, priors
from cuss.metrics import best_threshold, error_rate
from cuss.solvers import Result, amp_mmv, covariance_detect
from scripts.benchmarks.measure import WrongAnswer, table, timed

CASES = [
    # m, n, p, antennas, whether gains span 1e-15 to 1e-9, trials
    (12, 40, 0.1, 8, False, 10_000),
    (30, 200, 0.1, 4, False, 1000),
    (40, 400, 0.15, 64, False, 200),
    (100, 2000, 0.15, 256, False, 1),
    (100, 2000, 0.15, 256, True, 1),
]
METHODS = ("amp_mmv", "covariance_detect", "covariance_detect, gains")


def rows(m: int, n: int, p: float, antennas: int, spread: bool, trials: int) -> Iterator[list[str]]:
    gains = np.geomspace(1e-15, 1e-9, n) if spread else np.ones(n)
    noise_var, prior = 0.1 * gains.min(), priors.BernoulliGaussian(p, gains)
    A = matrices.gaussian(m, n, dtype="complex64", seed=0)
    A *= m**0.5 / np.linalg.norm(A, axis=0)

    def draw(seed: int, count: int) -> tuple[np.ndarray, np.ndarray]:
        x, active = prior.sample_with_support((count, n), "complex64", seed, antennas=antennas)
        return measure(A, x, noise_var, seed, antennas=True), active

    def solve(method: str, y: np.ndarray) -> Result:
        if method == "amp_mmv":
            return amp_mmv(A, y, prior, noise_var)
        return covariance_detect(A, y, noise_var, gains=gains if "gains" in method else None)

    y, active = draw(1, trials)
    for method in METHODS:
        solve(method, y[:0])  # compiles
        result, wall, cpu = timed(solve, method, y)
        if not np.isfinite(result.x).all():
            raise WrongAnswer(f"{method} at {m} x {n} gave values that are not finite")
        if result.activity is None:
            others, truth = draw(2, -(-trials // 2))
            detected = result.x / gains > best_threshold(solve(method, others).x / gains, truth)
        else:
            detected = result.activity > 0.5
        yield [
            f"{m}, {n}, {p}, {antennas}" + ", 60 dB" * spread,
            method,
            f"{error_rate(detected, active):.4f}",
            f"{result.converged.sum()} of {trials}",
            f"{result.iterations.mean():.0f}",
            f"{wall / trials:.3g}",
            f"{cpu / trials:.3g}",
        ]


def report() -> str:
    header = ["m, n, p, antennas", "method", "error rate", "converged", "iterations", "s a trial", "CPU s"]
    return table(header, [row for case in CASES for row in rows(*case)])
