"""Message passing, unrolled into a few layers that learn the pattern of activity.

A layer gives each device an estimate `r = x + noise` of variance `v`, by a step of approximate message
passing (AMP). A channel of variance `s` then has the evidence

    llr = c (|r|² s / (v (v + s)) - log(1 + s / v))        c = 1 if complex, 1/2 if real

and the log-odds of activity are `llr + b + hint`, with `hint = tanh(α llr + β hint + γ) W` from the last
layer's hint. `W` has a zero diagonal, and says what the other devices' evidence means for this one. `β` lets
that travel further than one neighbour. This code runs on NumPy and CuPy, and on torch in `unrolled_torch`.
"""

from typing import Any

from cuss.device import Array, namespace
from cuss.learn.recipe import Recipe

RECIPES = {
    "default": Recipe(
        steps=600,
        batch=64,
        batch_entries=10_240,  # a smaller step costs hardly less
        learning_rate=0.03,
        width=256,
        depth=16,
        rotated=True,
        clip=0.01,
        validations=3,
        held_out=4000,
    ),
}

_LARGEST_INPUT = 1e4
_LEAST_NOISE = 1e-5
"""Relative to the power of `y`. Without any, `v` would fall to 0 once a signal is found."""


def shapes(recipe: Recipe, m: int, n: int, parts: int) -> dict[str, tuple[int, ...]]:
    found: dict[str, tuple[int, ...]] = {"bias": (n,), "log_variance": (n,)}
    found |= {"damping": (recipe.depth - 1, 2), "log_doubt": (recipe.depth,), "log_strength": (1,)}
    found["reading"] = (recipe.depth, 3)
    if n <= 2 * recipe.width:
        found["pattern"] = (n, n)
    else:
        found |= {"pattern_in": (n, recipe.width), "pattern_out": (n, recipe.width)}
    if recipe.rotated:
        found["rotation"] = (parts, m, m)
    return found


def footprint(recipe: Recipe, m: int, n: int) -> int:
    return 24 * n + 12 * m


def logits(recipe: Recipe, weights: dict[str, Array], y: Array, A: Array, noise_var: float) -> Array:
    return decode(namespace(y), recipe, weights, y, A, noise_var)


def decode(xp: Any, recipe: Recipe, weights: dict[str, Array], y: Array, A: Array, noise_var: float) -> Array:
    """`xp` is NumPy, CuPy or torch."""
    # Unit columns, whose gains go into the variances of the channels.
    gains = _power(A).sum(0) + 1e-20
    A = A * gains**-0.5
    y = y * (_LARGEST_INPUT / xp.clip(abs(y), _LARGEST_INPUT, None))
    if recipe.rotated:
        rotation = weights["rotation"]
        rotation = rotation[0] + 1j * rotation[1] if len(rotation) == 2 else rotation[0]
        y, A = y @ rotation.T, rotation @ A
    denoiser = Denoiser(xp, weights, gains, parts=len(_parts(A)))
    return _amp(xp, denoiser, y, A, max(noise_var, _LEAST_NOISE))


class Denoiser:
    """All that is learned: the prior, each layer's damping, and how far it doubts its own `v`."""

    def __init__(self, xp: Any, weights: dict[str, Array], gains: Array, parts: int) -> None:
        self.xp, self.weights, self.c = xp, weights, parts / 2
        self.variance = gains * xp.exp(weights["log_variance"])
        self.power = (self._sigmoid(weights["bias"]) * self.variance)[None]
        self.damping, self.doubt = self._sigmoid(weights["damping"]), xp.exp(weights["log_doubt"])
        self.reading = weights["reading"] / 4
        self.hint: Array = 0
        # One factor on all of `W` lets a strong pattern grow in few steps, and mere noise fade.
        self.strength = xp.exp(weights["log_strength"])
        if "pattern" in weights:
            self.diagonal = weights["pattern"].diagonal()
        else:
            self.diagonal = (weights["pattern_in"] * weights["pattern_out"]).sum(1)

    def logits(self, layer: int, power: Array, v: Array) -> tuple[Array, Array]:
        """The log-odds for `|r|² = power`, and the factor by which an active device shrinks `r`."""
        ratio = self.variance / v
        spread = 1 + ratio
        shrink = ratio / spread
        llr = power * shrink / v - self.xp.log(spread)
        llr = llr if self.c == 1 else self.c * llr
        alpha, beta, gamma = self.reading[layer]
        self.hint = self._from_others(self.xp.tanh(alpha * llr + beta * self.hint + gamma))
        return llr + self.weights["bias"] + self.hint, shrink

    def moments(self, layer: int, power: Array, v: Array) -> tuple[Array, Array]:
        """The posterior mean over `r`, and the posterior variance."""
        log_odds, shrink = self.logits(layer, power, v)
        factor = self._sigmoid(log_odds) * shrink
        return factor, factor * (v + (shrink - factor) * power)

    def _from_others(self, evidence: Array) -> Array:
        if "pattern" in self.weights:
            total = evidence @ self.weights["pattern"]
        else:
            total = evidence @ self.weights["pattern_in"] @ self.weights["pattern_out"].T
        return (total - evidence * self.diagonal) * self.strength

    def _sigmoid(self, log_odds: Array) -> Array:
        return 0.5 + 0.5 * self.xp.tanh(0.5 * log_odds)


def _amp(xp: Any, denoiser: Denoiser, y: Array, A: Array, noise: float) -> Array:
    """With `l` the rows' squared norms and `t` the mean variance of the entries,

    s = (y - A x + t l s) / (t l + noise)        v = n / Σ l / (t l + noise)        r = x + v Aᴴ s

    Real and imaginary parts lie along the middle axis, where real factors reach them cheaply.
    """
    rows, parts = _power(A).sum(1), _parts(A.T)
    if len(parts) == 2:
        parts = [xp.concatenate(pair, axis=1) for pair in (parts, (-parts[1], parts[0]))]
    forward, y = xp.concatenate(parts), xp.stack(_parts(y), axis=1)
    count, planes, n = len(y), y.shape[1], A.shape[1]
    t = denoiser.power.mean(1)[:, None]
    s, x = y / (t * rows + noise), 0
    for layer, doubt in enumerate(denoiser.doubt):
        v = n / (rows / (t * rows + noise)).sum(1)[:, None]
        r = x + ((s * v[:, None]).reshape(count, -1) @ forward.T).reshape(count, planes, n)
        power = (r * r).sum(1)
        if layer == len(denoiser.damping):
            break
        factor, var = denoiser.moments(layer, power, v * doubt)
        mean = r * factor[:, None]
        of_mean, of_variance = denoiser.damping[layer]
        x = x + of_mean * (mean - x)
        t = t + of_variance * (var.mean(1)[:, None] - t)
        residual = y - (mean.reshape(count, -1) @ forward).reshape(y.shape)
        s = s + of_mean * (residual - noise * s) / (t * rows + noise)[:, None]
    return denoiser.logits(layer, power, v * doubt)[0]


def _parts(values: Array) -> list[Array]:
    return [values.real, values.imag] if "complex" in str(values.dtype) else [values]


def _power(values: Array) -> Array:
    return (values * values.conj()).real
