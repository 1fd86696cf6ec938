"""The error of a prior's denoiser, `mmse(v) = E|x - E[x | x + noise of variance v]|²`, by quadrature."""

from dataclasses import replace

import numpy as np

from cuss.priors.mixture import Mixture, log, sigmoid
from cuss.priors.models import Prior, check_prior

_ENERGY_STEP = 0.05
_BINS_PER_UNIT = 32
_MOST_KINDS = 64
_SURE = 300.0  # log-odds


class Denoiser:
    """A prior, rescaled so that an entry has power 1."""

    def __init__(self, prior: Prior, complex: bool, exact_zeros: bool = False) -> None:
        mixture = check_prior(prior).mixture()
        if exact_zeros:
            variances = np.concatenate([0 * mixture.variances[:1], mixture.variances[1:]])
            mixture = replace(mixture, variances=variances, point_mass=True)
        self.power = float(mixture.power.mean())
        if self.power == 0:
            raise ValueError(f"prior is {prior!r}, whose signals are all zero; there is nothing to predict")
        self.mixture, self.parts = mixture.scaled(self.power**-0.5), 2 if complex else 1
        if mixture.p_group < 1 and np.ptp(mixture.variances, axis=1).any():
            raise ValueError(
                "prior has groups and a variance per entry; state evolution takes one of the two"
            )
        self._kinds, self._shares = _kinds(self.mixture)

    def mmse(self, v: float) -> float:
        kinds, shares = self._members(v) if self.mixture.p_group < 1 else (self._kinds, self._shares)
        energy, mass = self._energies(kinds, v)
        weights = (np.exp(kinds.log_weights) * mass).sum(axis=0)
        variance = kinds.posterior(energy * np.ones_like(weights), np.array([v]), self.parts).variance
        return float((weights * variance).sum(axis=1) @ shares)

    def table(self, least: float, most: float, step: float = 0.1) -> tuple[np.ndarray, np.ndarray]:
        """`v` on a logarithmic grid, and `mmse(v)`."""
        v = np.exp(np.arange(np.log(least), np.log(most) + step, step))
        return v, np.array([self.mmse(value) for value in v])

    def _energies(self, kinds: Mixture, v: float) -> tuple[np.ndarray, np.ndarray]:
        """A logarithmic grid of `|r|²`, and its probabilities `(components, kinds, grid)`."""
        spread = kinds.variances + v
        energy = np.exp(np.arange(np.log(v) - 26 / self.parts, np.log(80 * spread.max()), _ENERGY_STEP))
        half = self.parts / 2
        mass = (energy / spread) ** half * np.exp(-half * energy / spread)
        return energy, mass / mass.sum(axis=-1, keepdims=True)

    def _members(self, v: float) -> tuple[Mixture, np.ndarray]:
        """Given the rest of its group, a member is Bernoulli-Gaussian with a random rate. This is its law."""
        inside, p_group = self._kinds, self.mixture.p_group
        _, mass = self._energies(inside, v)
        given_active, given_idle = (np.exp(inside.log_weights) * mass).sum(axis=0)[0], mass[0, 0]
        # Seen from an active group the evidence is bounded below, and the idle group's law follows from it.
        one = _binned(np.log(given_active + 1e-300) - np.log(given_idle + 1e-300), given_active)
        evidence, share = np.zeros(1), np.ones(1)
        for _ in range(self.mixture.group_size - 1):
            evidence, share = _binned(np.add.outer(evidence, one[0]), np.outer(share, one[1]))
        log_odds = evidence + self.mixture.group_log_odds
        share = share * (p_group + (1 - p_group) * np.exp(-np.maximum(evidence, -700)))
        rates = sigmoid(log_odds) * np.exp(inside.log_weights[1, 0, 0])
        variances = np.broadcast_to(inside.variances[..., 0], (2, len(rates)))
        return Mixture.of([1 - rates, rates], variances), share / share.sum()


def _kinds(mixture: Mixture) -> tuple[Mixture, np.ndarray]:
    """The distinct laws among the entries, and their shares. Many are pooled by quantiles."""
    weights, variances = np.broadcast_arrays(np.exp(mixture.log_weights[..., 0]), mixture.variances[..., 0])
    table = np.concatenate([weights, variances]).T
    _, kind = np.unique(table, axis=0, return_inverse=True)
    if kind.max() >= _MOST_KINDS:
        levels = [np.searchsorted(np.sort(column), column) * 16 // len(column) for column in table.T]
        _, kind = np.unique(np.transpose(levels), axis=0, return_inverse=True)
    counts = np.bincount(kind := kind.ravel())
    weights, variances = np.split(np.array([np.bincount(kind, column) / counts for column in table.T]), 2)
    pooled = replace(
        mixture, log_weights=log(weights)[..., None], variances=variances[..., None], p_group=1.0
    )
    return pooled, counts / counts.sum()


def _binned(evidence: np.ndarray, share: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pool nearly equal evidence, keeping `E exp(-evidence)`, which is the idle group's probability."""
    evidence, share = np.minimum(evidence.ravel(), _SURE), share.ravel()
    place = np.rint(np.arcsinh(evidence / 4) * _BINS_PER_UNIT).astype(int)
    total, idle = (np.bincount(place - place.min(), w) for w in (share, share * np.exp(-evidence)))
    seen = (total > 0) & (idle > 0)
    return np.log(total[seen] / idle[seen]), total[seen]
