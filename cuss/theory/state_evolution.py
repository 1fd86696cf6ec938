"""State evolution: the error of Bayesian AMP on a large matrix with columns of norm 1.

The denoiser sees noise of variance `v`, and at a fixed point `v = noise + mmse(v) / δ`, with `δ = m / n`. AMP
stops at the largest such `v`. The best estimator reaches the one that minimises the potential, whose slope in
`log v` is `δ (1 - noise / v) - mmse(v) / v`. See Krzakala et al., "Probabilistic reconstruction in compressed
sensing" (2012).
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from cuss.device import checks
from cuss.matrices.blocks import Profile
from cuss.priors.models import Prior
from cuss.theory.mmse import Denoiser

LEAST_V = 1e-13
"""Of the signal's power. Below this, recovery counts as exact."""
RECOVERED = 20
"""With noise, an error of so many times its variance counts as recovery."""
_MOST_ITERATIONS = 1_000_000


def amp_mse(prior: Prior, sampling_ratio: Any, noise_var: float = 0, *, complex: bool = False) -> Any:
    """The mean squared error of an entry after AMP has converged.

    `sampling_ratio` is `m / n`, an array of them, or the `Profile` of a coupled operator. For a matrix whose
    entries have variance 1, divide the noise variance by `m`.
    """
    denoiser = Denoiser(prior, complex)
    noise = checks.real("noise_var", noise_var) / denoiser.power
    if isinstance(sampling_ratio, Profile):
        return denoiser.power * _coupled_mse(denoiser, sampling_ratio, noise)
    return _at_fixed_points(denoiser, sampling_ratio, noise, best=False)


def optimal_mse(prior: Prior, sampling_ratio: Any, noise_var: float = 0, *, complex: bool = False) -> Any:
    """The least mean squared error that any algorithm could reach, and that coupling approaches."""
    denoiser = Denoiser(prior, complex)
    return _at_fixed_points(
        denoiser, sampling_ratio, checks.real("noise_var", noise_var) / denoiser.power, best=True
    )


def amp_threshold(prior: Prior, *, complex: bool = False) -> float:
    """The least `m / n` at which AMP recovers noiseless signals exactly: the maximum of `mmse(v) / v`."""
    return threshold_of(Denoiser(prior, complex))


def threshold_of(denoiser: Denoiser, noise: float = 0) -> float:
    """The least ratio with no fixed point at which the error is more than `RECOVERED` times the noise."""

    def needed(v: np.ndarray, mmse: np.ndarray) -> np.ndarray:
        return np.where(mmse > RECOVERED * noise, mmse / np.maximum(v - noise, 1e-300), 0)

    v, mmse = denoiser.table(LEAST_V, 1e4, step=0.5)
    peak = v[needed(v, mmse).argmax()]
    return float(needed(*denoiser.table(peak / 2, 2 * peak, step=0.02)).max())


def interpolated(denoiser: Denoiser, most: float) -> Callable[[np.ndarray], np.ndarray]:
    """`mmse` for arrays of `v`, from a table."""
    v, mmse = denoiser.table(LEAST_V, most)
    places, slopes = np.log(v), mmse / v
    return lambda v: v * np.interp(np.log(v), places, slopes)


def coupled_step(
    mmse: Callable[[np.ndarray], np.ndarray],
    rates: np.ndarray,
    band: np.ndarray,
    errors: np.ndarray,
    noise: float,
) -> np.ndarray:
    """One iteration on the errors `(..., columns)` of the column blocks.

    `rates` is `(..., rows)`: the rows of each row block, over the columns of one column block. `band` is
    `(..., rows, columns)`: the variances, in proportion.
    """
    norms = (rates[..., None, :] @ band)[..., 0, :]
    spread = noise + (band @ (errors / norms)[..., None])[..., 0] + LEAST_V
    return mmse(norms / ((rates / spread)[..., None, :] @ band)[..., 0, :])


def _coupled_mse(denoiser: Denoiser, profile: Profile, noise: float) -> float:
    rates = profile.rows * (profile.blocks / profile.n)
    mmse, errors = interpolated(denoiser, 1e3 * (1 + noise) / profile.sampling_ratio), np.ones(profile.blocks)
    for _ in range(_MOST_ITERATIONS):
        errors, before = coupled_step(mmse, rates, profile.band, errors, noise), errors
        if (errors >= before * (1 - 1e-7)).all():
            break
    return float(errors.mean()) if noise or errors.max() > 1e4 * LEAST_V else 0.0


def _at_fixed_points(denoiser: Denoiser, sampling_ratio: Any, noise: float, best: bool) -> Any:
    from scipy.optimize import brentq

    ratios = checks.reals("sampling_ratio", sampling_ratio, least=1e-9)
    v, mmse = denoiser.table(noise / 1.1 or LEAST_V, 1.1 * (noise + 1 / ratios.min(initial=1)))

    def error(ratio: float) -> float:
        slope = ratio * (1 - noise / v) - mmse / v
        minima = np.flatnonzero((slope[:-1] <= 0) & (slope[1:] > 0))
        # Without noise, a potential that still falls towards v = 0 falls without end.
        if slope[0] > 0 and (best or len(minima) == 0):
            return 0.0
        potential = np.cumsum(slope) - slope / 2
        i = minima[potential[minima].argmin()] if best else minima[-1]
        root = brentq(lambda v: ratio * (v - noise) - denoiser.mmse(v), v[i], v[i + 1], xtol=1e-10 * v[i])
        return denoiser.power * denoiser.mmse(root)

    return np.vectorize(error, otypes=[float])(ratios)[()]
