"""What `cuss info --check` runs: small public calls that between them launch every kernel."""

from collections.abc import Callable

import numpy as np

import cuss
from cuss.device import Array, compiler, to_host

TOLERANCE = 1e-3
"""Of the largest entry. Two back ends may stop a single-precision iteration a step apart."""

_PRIOR = cuss.priors.BernoulliGaussian(0.1)
_NOISE_VAR = 0.01


def _problem(m: int = 16, n: int = 32) -> tuple[Array, Array]:
    A = cuss.matrices.gaussian(m, n, dtype="complex64", seed=0)
    x = _PRIOR.sample((2, n), dtype="complex64", seed=1)
    return A, cuss.measure(A, x, noise_var=_NOISE_VAR, seed=2)


def _draws(device: str) -> Array:
    return _PRIOR.sample((4, 64), dtype="complex64", seed=0, device=device)


def _resident_amp(device: str) -> Array:
    return cuss.amp(*_problem(), device=device).x


def _streaming_amp(device: str) -> Array:
    too_large_for_shared_memory = _problem(160, 320)
    return cuss.amp(*too_large_for_shared_memory, _PRIOR, _NOISE_VAR, device=device).x


def _amp_on_a_graph(device: str) -> Array:
    H = cuss.matrices.regular(4, 8, 256, seed=0)
    y = cuss.measure(H, _PRIOR.sample(256, seed=1), noise_var=_NOISE_VAR, seed=2)
    return cuss.amp(H, y, _PRIOR, textbook=True, max_iter=4, device=device).x


def _lasso(device: str) -> Array:
    return cuss.lasso(*_problem(), lam=2, device=device).x


def _streaming_lasso(device: str) -> Array:
    too_long_for_lanes = _problem(4, 8200)
    return cuss.lasso(*too_long_for_lanes, lam=2, max_iter=10, device=device).x


def _working_set_lasso(device: str) -> Array:
    A, y = _problem(192, 384)
    return cuss.lasso(A, y[0], lam=50, device=device).x


def _covariance(device: str) -> Array:
    A = cuss.matrices.gaussian(6, 16, dtype="complex64", seed=0)
    x = _PRIOR.sample((2, 16), dtype="complex64", seed=1, antennas=8)
    y = cuss.measure(A, x, noise_var=_NOISE_VAR, seed=2, antennas=True)
    return cuss.solvers.covariance_detect(A, y, _NOISE_VAR, max_iter=4, device=device).x


def _stalled_lm2(device: str) -> Array:
    H = cuss.matrices.regular(4, 8, 96, seed=0)
    x = cuss.priors.BernoulliGaussian(0.25).sample((8, 96), seed=1)
    return cuss.lm2(H, cuss.measure(H, x), device=device).x


def _on_a_graph(solver: Callable[..., cuss.Result], **keywords: object) -> Callable[[str], Array]:
    def compute(device: str) -> Array:
        H = cuss.matrices.regular(3, 6, 24, seed=0, entries="continuous")
        return solver(H, cuss.measure(H, _PRIOR.sample(24, seed=1)), device=device, **keywords).x

    return compute


CHECKS: dict[str, Callable[[str], Array]] = {
    "random draws": _draws,
    "amp, resident": _resident_amp,
    "amp, streaming": _streaming_amp,
    "amp, sparse": _amp_on_a_graph,
    "ep": lambda device: cuss.ep(*_problem(), _PRIOR, _NOISE_VAR, device=device).x,
    "lasso": _lasso,
    "lasso, streaming": _streaming_lasso,
    "lasso, working set": _working_set_lasso,
    "basis pursuit": _on_a_graph(cuss.basis_pursuit),
    "lm2": _on_a_graph(cuss.lm2),
    "lm2, stalled": _stalled_lm2,
    "csbp, densities": _on_a_graph(cuss.csbp, prior=_PRIOR, noise_var=_NOISE_VAR, points=32, max_iter=4),
    "csbp, Gaussians": _on_a_graph(cuss.csbp, prior=_PRIOR, noise_var=_NOISE_VAR, messages="gaussian"),
    "covariance descent": _covariance,
    "density evolution": lambda device: cuss.theory.lm2_exit([[4, 4]], [0.1, 0.3], device=device),
}


def compare(compute: Callable[[str], Array], device: str) -> tuple[bool, str]:
    """Whether `compute` gives on `device` what it gives with NumPy, and a few words on the difference."""
    expected = to_host(compute("numpy"))
    try:
        found = to_host(compute(device))
    except Exception as error:  # A compiler's or a driver's error is a finding, like a wrong answer.
        return False, f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"
    if device == "cpu" and (problem := compiler.current().problem):  # so the answer was NumPy's
        return False, problem
    if found.shape != expected.shape:
        return False, f"shape {found.shape} instead of {expected.shape}"
    with np.errstate(all="ignore"):
        difference = np.abs(found - expected).max() / np.abs(expected).max()
    return bool(difference <= TOLERANCE), f"differs from NumPy by {difference:.1e}"
