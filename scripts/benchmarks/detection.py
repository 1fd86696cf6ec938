"""The auto-encoder paper's Table II: the time to detect the active devices of one signal.

The network is trained briefly, since its time does not depend on how well it was trained. LASSO and AMP get
Gaussian pilots, and all methods the same signals and noise.
"""

from collections.abc import Callable
from functools import partial

import cuss
from cuss import learn, priors
from cuss.device import Array, select, to_backend
from cuss.metrics import best_threshold, error_rate
from scripts.benchmarks.lasso import lam_for
from scripts.benchmarks.measure import WrongAnswer, table, timed

NOISE_VAR = 0.1
CASES = {
    "Case 1": (priors.BernoulliGaussian(0.1), 12, 40, {"network": 11, "LASSO": 13_000, "AMP": 84_000}),
    "Case 3": (priors.GroupSparse(5, 0.1), 60, 200, {"network": 13, "LASSO": 120_000, "AMP": 390_000}),
}
"""The prior, m, n, and the paper's times in µs."""
_WORST_ERROR = 0.07  # detecting nothing gives 0.1


def microseconds(detect: Callable[[Array], Array], y: Array, repeats: int) -> tuple[float, float]:
    """The least wall and CPU time of a call, in µs a signal."""
    times = [timed(detect, y)[1:] for _ in range(repeats)]
    wall, cpu = (1e6 * min(column) / len(y) for column in zip(*times, strict=True))
    return wall, cpu


def thresholded(score: Callable[[Array], Array], y: Array, x: Array) -> Callable[[Array], Array]:
    threshold = best_threshold(score(y), x)
    return lambda y: score(y) > threshold


def rows(case: str) -> list[list[str]]:
    prior, m, n, published = CASES[case]
    xp = select(None)
    count = 4000 if xp.__name__ == "numpy" else 200_000
    model = learn.train(prior, m, NOISE_VAR, n=n, seed=0, width=256, steps=500)
    A = cuss.prepare(to_backend(cuss.matrices.gaussian(m, n, dtype="complex64", seed=0), xp))
    x, tuning = (to_backend(prior.sample((size, n), "complex64", seed=size), xp) for size in (count, 1000))
    measure = partial(cuss.measure, noise_var=NOISE_VAR, seed=1)
    scores = {
        "LASSO": lambda y: abs(cuss.lasso(A, y, lam_for(m)).x),
        "AMP": lambda y: cuss.amp(A, y, prior, NOISE_VAR).activity,
    }
    methods = {"network": (model.detect, measure(model.matrix, x))}
    for name, score in scores.items():
        methods[name] = thresholded(score, measure(A, tuning, seed=2), tuning), measure(A, x)
    lines = []
    for name, (detect, y) in methods.items():
        if (error := error_rate(detect(y), x)) > _WORST_ERROR:
            raise WrongAnswer(f"{name} has an error rate of {error:.3g} in {case}")
        alone = sorted(microseconds(detect, y[i : i + 1], repeats=3)[0] for i in range(21))[10]
        figures = (f"{value:,.1f}" for value in (*microseconds(detect, y, repeats=3), alone))
        lines.append([f"{case}, {m} x {n}", name, f"{error:.4f}", *figures, f"{published[name]:,}"])
    return lines


def report() -> str:
    header = ["case", "method", "error rate", "µs in a batch", "CPU µs", "µs alone", "the paper's µs"]
    caption = "Times are for one signal. Alone is the median of 21 signals."
    return f"{caption}\n\n{table(header, [row for case in CASES for row in rows(case)])}"
