"""The one form that all priors take inside the library, and its denoiser. `kernels/denoise.cuh` is the twin.

An entry is drawn from one of several zero-mean Gaussians. Component 0 is the inactive one, usually a point
mass. Entries may lie in groups: all members of an inactive group are in component 0.

Seen through `r = x + noise` of variance `v`, the posterior depends on `r` only through its energy `|r|²`,
and its mean is `gain * r`. Arrays here have entries first and signals last: `(n, signals)`.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from cuss.device import Array, Backend, namespace

LOG_ZERO = -1e30
"""Stands for log 0: below any evidence, yet safe to add and subtract in float32."""

_EXP_LIMIT = 70.0


class Posterior(NamedTuple):
    gain: Array
    variance: Array
    activity: Array
    shares: Array | None = None
    """`(components, n, signals)`: the probability of each component, where it was computed."""


@dataclass(frozen=True)
class Mixture:
    log_weights: Array
    """`(components, n or 1, signals or 1)`. With groups, these hold inside an active group."""
    variances: Array
    """`(components, n or 1, signals or 1)`."""
    point_mass: bool = True
    """Whether component 0 has variance 0."""
    group_size: int = 1
    p_group: float = 1.0

    @classmethod
    def of(cls, weights: Array, variances: Array, group_size: int = 1, p_group: float = 1.0) -> "Mixture":
        """From host arrays `(components, n or 1)`."""
        weights, variances = np.asarray(weights, float), np.asarray(variances, float)
        return cls(log(weights)[..., None], variances[..., None], not variances[0].any(), group_size, p_group)

    def on(self, xp: Backend, dtype: DTypeLike) -> "Mixture":
        return replace(
            self, log_weights=xp.asarray(self.log_weights, dtype), variances=xp.asarray(self.variances, dtype)
        )

    def scaled(self, factor: Array) -> "Mixture":
        """The law of `factor * x`, for one factor or a column `(n, 1)` of them."""
        return replace(self, variances=self.variances * factor**2)

    @property
    def group_log_odds(self) -> float:
        return float(log(self.p_group) - log(1 - self.p_group))

    @property
    def power(self) -> Array:
        """`E|x|²` of each entry."""
        weights = namespace(self.variances).exp(self.log_weights)
        return self.p_group * (weights * self.variances).sum(axis=0)

    def posterior(self, energy: Array, v: Array, parts: int) -> Posterior:
        """Denoise entries of `parts` real parts each: 1 if real, 2 if complex. `v` is `(signals,)`."""
        if self.point_mass and len(self.variances) == 2:
            return self._spike_and_slab(energy, v, parts / 2)
        return self._any_mixture(energy, v, parts / 2)

    def posterior_of_rows(self, energy: Array, v: Array, parts: int, antennas: int) -> Posterior:
        """Denoise entries that several antennas see, all in one component with values of their own.

        `energy` and the variance are means over the antennas. The evidence grows with their number, so all
        stays in the log domain.
        """
        xp = namespace(energy)
        total = self.variances + v
        shrink = self.variances / total
        # Likelihoods are relative to that of pure noise.
        shares = self.log_weights + antennas * parts / 2 * (shrink * energy / v - xp.log(total / v))
        peak = shares.max(axis=0)
        shares = xp.exp(xp.maximum(shares - peak, -_EXP_LIMIT))
        mass = shares.sum(axis=0)
        shares /= mass
        if self.p_group < 1:
            evidence = (peak + xp.log(mass)).reshape(-1, self.group_size, energy.shape[1]).sum(axis=1)
            in_play = xp.repeat(sigmoid(evidence + self.group_log_odds), self.group_size, axis=0)
            shares *= in_play
            shares[0] += 1 - in_play
        gain = (shares * shrink).sum(axis=0)
        spread = (shares * (shrink - gain) ** 2).sum(axis=0)
        return Posterior(gain, v * gain + energy * spread, xp.minimum(shares[1:].sum(axis=0), 1), shares)

    def _spike_and_slab(self, energy: Array, v: Array, half_parts: float) -> Posterior:
        xp = namespace(energy)
        loss = self.variances[1] + v
        xp.divide(v, loss, out=loss)
        shrink = 1 - loss
        # The likelihood ratio of an entry is `ratio_at_zero * exp(exponent)`.
        ratio_at_zero = loss if half_parts == 1 else xp.sqrt(loss, out=loss)
        exponent = energy * shrink
        exponent *= half_parts / v
        if self.p_group < 1:
            groups = (-1, self.group_size, energy.shape[1])
            evidence = _log_add_exp(
                exponent + xp.log(ratio_at_zero) + self.log_weights[1], self.log_weights[0]
            )
            in_play = sigmoid(evidence.reshape(groups).sum(axis=1, keepdims=True) + self.group_log_odds)
        odds_against = xp.subtract(self.log_weights[0] - self.log_weights[1], exponent, out=exponent)
        xp.exp(odds_against.clip(_underflow(energy), _EXP_LIMIT, out=odds_against), out=odds_against)
        odds_against += ratio_at_zero
        activity = xp.divide(ratio_at_zero, odds_against, out=odds_against)
        if self.p_group < 1:
            activity = (activity.reshape(groups) * in_play).reshape(energy.shape)
        gain = activity * shrink
        variance = shrink - gain
        variance *= energy
        variance += v
        variance *= gain
        return Posterior(gain, variance, activity)

    def _any_mixture(self, energy: Array, v: Array, half_parts: float) -> Posterior:
        xp = namespace(energy)
        total = self.variances + v
        shares = energy * (-half_parts / total)
        shares += self.log_weights - half_parts * xp.log(total)
        shares -= shares.max(axis=0)
        xp.exp(xp.maximum(shares, _underflow(energy), out=shares), out=shares)
        shares /= shares.sum(axis=0)
        # The spread of the gains comes from 1 - gain, which keeps its digits when the noise is tiny.
        loss = v / total
        deviation = loss - (shares * loss).sum(axis=0)
        deviation *= deviation
        deviation *= shares
        gain = (shares * (self.variances / total)).sum(axis=0)
        return Posterior(gain, v * gain + energy * deviation.sum(axis=0), 1 - shares[0], shares)


def log(probability: Array) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return np.maximum(np.log(probability), LOG_ZERO)


def sigmoid(log_odds: Array) -> Array:
    xp = namespace(log_odds)
    odds = xp.clip(log_odds, -_EXP_LIMIT, _EXP_LIMIT)
    xp.exp(odds, out=odds)
    odds /= odds + 1
    return odds


def _underflow(array: Array) -> float:
    """An exponent that gives nearly 0 and stays clear of denormal numbers, on which a CPU crawls."""
    return -_EXP_LIMIT if array.dtype == np.float32 else -5 * _EXP_LIMIT


def _log_add_exp(a: Array, b: Array) -> Array:
    # Many times faster than np.logaddexp, which has no vector loop.
    xp = namespace(a)
    return xp.maximum(a, b) + xp.log(1 + xp.exp(-xp.minimum(abs(a - b), _EXP_LIMIT)))
