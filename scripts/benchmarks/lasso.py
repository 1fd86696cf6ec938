"""`lasso` against FISTA and SigPy at equal objective.

They are matched at a loose tolerance, which favours the baselines: at the default one the objective is within
about 1e-8 of its minimum, and FISTA takes a thousand iterations to get there.
"""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from cuss.device import Array, to_host
from cuss.solvers.lasso import lasso
from cuss.solvers.result import Result
from scripts.benchmarks.baselines import fista, sigpy_lasso
from scripts.benchmarks.case import Case
from scripts.benchmarks.measure import Comparison, Method, WrongAnswer

LAM = {"12 x 40": 1.0, "60 x 200": 2.5}  # about the best for detection
_CHECKED = 500
_MOST_ITERATIONS = 1000

Iterates = Callable[[Array, Array, float], Iterator[Array]]


def solve(case: Case, tol: float | None = None) -> Result:
    return lasso(case.A, case.y, LAM[case.size], tol=tol, device=case.device)


def compare(case: Case) -> Comparison:
    lam, y = LAM[case.size], case.y[:_CHECKED]
    excess = _excess(case.A, y, lam)

    def ours(name: str, tol: float) -> Method:
        result = solve(replace(case, y=y), tol)
        errors = excess(result.x)
        if not (result.converged.all() and errors.max() <= tol):
            raise WrongAnswer(f"lasso at {case.size} is up to {errors.max():.2g} above the least objective")
        return Method(name, partial(solve, tol=tol), float(result.iterations.mean()), errors.mean())

    def run(iterates: Iterates, count: int, case: Case) -> Array:
        return _nth(iterates(case.A, case.y, lam), count)

    def baseline(name: str, iterates: Iterates) -> Method:
        for count, x in enumerate(itertools.islice(iterates(case.A, y, lam), _MOST_ITERATIONS), 1):
            if (error := excess(x).mean()) <= loose.error:
                return Method(name, partial(run, iterates, count), count, error)
        raise WrongAnswer(f"{name} at {case.size} does not reach the objective of lasso")

    loose = ours("cuss, tol=1e-2", 1e-2)
    methods = [loose, ours("cuss, tol=1e-4 (default)", 1e-4), baseline("batched FISTA", fista.iterates)]
    notes = [
        "lasso: the error is the mean share by which the objective exceeds its minimum. "
        "The baselines run just long enough to match the first row."
    ]
    if problem := sigpy_lasso.problem(case.device):
        notes.append(f"SigPy was skipped: {problem}.")
    else:
        methods.append(baseline("SigPy", sigpy_lasso.iterates))
    return Comparison("lasso", case, methods, notes)


def _excess(A: Array, y: Array, lam: float) -> Callable[[Array], np.ndarray]:
    """A function that gives each signal's objective relative to the least that is known."""
    A, y = (to_host(array).astype(np.complex128) for array in (A, y))

    def objective(x: Array) -> np.ndarray:
        x = to_host(x).astype(np.complex128)
        return np.linalg.norm(y - x @ A.T, axis=1) ** 2 / 2 + lam * abs(x).sum(1)

    # FISTA would expose a wrong answer of lasso, and lasso in complex128 supplies the last digits.
    answers = _nth(fista.iterates(A, y, lam), 300), lasso(A, y, lam, tol=1e-10, device="cpu").x
    least = np.minimum(*map(objective, answers))
    return lambda x: objective(x) / least - 1


def _nth(iterates: Iterator[Array], count: int) -> Array:
    return next(itertools.islice(iterates, count - 1, None))
