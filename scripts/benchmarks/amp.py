"""`amp` with a given prior against fifty iterations of the textbook recursion."""

import numpy as np

import cuss
from cuss.device import Array, to_host
from cuss.solvers.result import Result
from scripts.benchmarks.baselines.textbook_amp import textbook_amp
from scripts.benchmarks.case import NOISE_VAR, SPARSITY, Case
from scripts.benchmarks.measure import Comparison, Method, WrongAnswer

_ITERATIONS = 50


def solve(case: Case) -> Result:
    prior = cuss.priors.BernoulliGaussian(SPARSITY)
    return cuss.amp(case.A, case.y, prior=prior, noise_var=NOISE_VAR, device=case.device)


def compare(case: Case) -> Comparison:
    result = solve(case.sample)
    ours = Method("cuss", solve, float(result.iterations.mean()), _nmse(result.x, case))
    plain = Method("textbook AMP", _textbook, _ITERATIONS, _nmse(_textbook(case.sample), case))
    if not ours.error <= 1.05 * plain.error:
        raise WrongAnswer(f"amp at {case.size} has NMSE {ours.error:.3g}, and textbook AMP {plain.error:.3g}")
    return Comparison(
        "amp", case, [ours, plain], ["amp: the error is ‖x − truth‖² / ‖truth‖² over the batch."]
    )


def _textbook(case: Case) -> Array:
    return textbook_amp(case.A, case.y, SPARSITY, _ITERATIONS)


def _nmse(x: Array, case: Case) -> float:
    return float(np.linalg.norm(to_host(x) - case.truth) / np.linalg.norm(case.truth)) ** 2
