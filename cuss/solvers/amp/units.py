"""Taking the user's units out, and putting them back. `kernels/cpu/amp_resident.cpp` has the twin."""

import math
from dataclasses import replace

import numpy as np

from cuss.device import Array, namespace, to_backend
from cuss.priors.mixture import Mixture
from cuss.solvers.amp.conditioning import Conditioned
from cuss.solvers.amp.state import Model, Scalars
from cuss.solvers.result import Result, Status


def unit_prior(law: Mixture | None, system: Conditioned) -> tuple[Mixture, float]:
    """The law of `norms * x / unit`, whose mean power is 1, and that unit."""
    if law is None:
        rate = 0.2 * min(1, len(system.gains) / len(system.norms))
        spread = np.array([[0.0], [1.0], [10.0], [100.0]])
        return Mixture.of([[1 - rate]] + 3 * [[rate / 3]], spread / (rate * spread[1:].mean())), 1.0
    norms = system.norms
    law = law.scaled(norms[:, None] if np.ptp(norms) else norms[0])
    unit = math.sqrt(law.power.mean() * len(norms) / np.count_nonzero(norms)) or 1.0
    return law.scaled(1 / unit), unit


def first_table(model: Model, energy: Array, leftover: Array, noise: Array | None) -> Array:
    """The per-signal numbers before the first iteration: `(numbers, signals)`."""
    xp, real = namespace(energy), model.gains.dtype
    energy = xp.where(energy > 0, energy, 1.0)
    power = energy / model.measurements
    floor = xp.maximum(power * max(2 * float(np.finfo(real).eps), 1e-14) ** 2, 1e-25)
    scalars = Scalars(
        noise=xp.clip(0.01 * power if noise is None else noise, floor, 1e25),
        noise_floor=floor,
        leftover=leftover,
        misfit_limit=1e6 * energy,
        t=1,
        v=1e25,
        stalls=0,
        least_t=np.inf,
        least_change=np.inf,
    )
    learned = [*model.prior.log_weights[:, 0], *model.prior.variances[:, 0]] if model.learn_prior else []
    table = xp.empty((len(scalars) + len(learned), len(energy)), real)
    for i, values in enumerate([*scalars, *learned]):
        table[i] = values
    return table


def column_scale(norms: np.ndarray) -> np.ndarray:
    """`1 / norms` as a multiple of its least, which fits single precision. A norm of 0 gives 0."""
    return norms.max() / np.where(norms > 0, norms, np.inf)


def in_units(result: Result, unit: Array, norms: np.ndarray) -> Result:
    """Put the user's units back, in place."""
    xp, x, variance = namespace(unit), result.x, result.variance
    assert variance is not None
    per_signal = (unit / norms.max()).astype(variance.dtype)[:, None]
    scale = per_signal * to_backend(column_scale(norms), xp, variance.dtype)
    x *= scale
    variance *= scale
    variance *= scale
    # An energy beyond double precision leaves no unit to return to.
    status = xp.where(xp.isfinite(unit), result.status, Status.DIVERGED.value).astype(np.int8)
    return replace(result, status=status, noise_var=result.noise_var * unit**2)


def keep_prior(result: Result, norms: np.ndarray, law: Mixture | None) -> None:
    """Give the entries that nothing measures the prior's variance, in place."""
    if norms.all():
        return
    xp, x, variance, activity = namespace(result.x), result.x, result.variance, result.activity
    assert variance is not None and activity is not None
    blind = np.flatnonzero(norms == 0)
    unseen, seen = xp.asarray(blind), xp.asarray(np.flatnonzero(norms))
    if law is None:
        variance[:, unseen] = (abs(x) ** 2 + variance)[:, seen].mean(axis=1, keepdims=True)
        activity[:, unseen] = activity[:, seen].mean(axis=1, keepdims=True)
    else:
        variance[:, unseen] = xp.asarray(np.broadcast_to(law.power[:, 0], norms.shape)[blind])
