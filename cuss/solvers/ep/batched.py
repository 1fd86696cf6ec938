"""The EP iteration by batched linear algebra, on either back end. `kernels/ep.cuh` is its twin.

A Gaussian of mean `mu` and variance `g` stands in for each entry's prior. With `C = B diag(g) Bᴴ + noise I`,
the measurements and the other entries' Gaussians see an entry as `r = x + noise of variance v`:

    k = diag(Bᴴ C⁻¹ B);   v = 1 / k - g;   r = mu + Bᴴ C⁻¹ (b - B mu) / k;   x, variance = denoise(r, v)

The new Gaussian is the one that would have given the same `x` and `variance`:

    g = variance v / (v - variance);   mu = x + (g / v) (x - r)

Both are damped. At a fixed point `x` equals the Gaussians' own posterior mean. The distance between the two
decides when to stop, since damping does not shrink it.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cuss.device import Array, namespace, parts_of, to_host
from cuss.device.threads import stop_if_cancelled
from cuss.priors.mixture import Posterior
from cuss.solvers.amp.on_numpy import LEAST_SPREAD
from cuss.solvers.amp.state import Iterate, Model, Scalars
from cuss.solvers.ep.gaussian import Columns, abs2, keeps_outer_products
from cuss.solvers.result import RUNNING, Result, Status
from cuss.solvers.window import drain

DAMPING = 0.7
MOST_STALLS = 200
MOST_SHARE = 0.9
"""Of `variance` in `v`. Above 1, `g` would be negative."""
LEAST_SHARE = 1e-4
"""Of `variance` in `v`, and of `v` in `g`. It keeps `C` invertible and `v` positive without noise."""


class Window(NamedTuple):
    signal: Array
    iterations: Array
    table: Array
    b: Array
    mu: Array
    g: Array


def prepare(model: Model) -> Iterate:
    xp, columns = namespace(model.gains), Columns(model.B)
    rows, n = model.B.shape

    def iterate(b: Array, table: Array) -> Result:
        count, real = len(b), table.dtype
        x, variance, activity = (xp.empty((count, n), dtype) for dtype in (b.dtype, real, real))
        status, iterations, noise = (xp.empty(count, dtype) for dtype in (np.int8, np.int32, real))

        def start(part: slice) -> Window:
            signals = xp.arange(part.start, part.stop)
            mu = xp.zeros((n, len(signals)), b.dtype)
            g = xp.zeros(mu.shape, real) + model.prior.power
            return Window(signals, 0 * signals, table[:, part].copy(), b[part].T.copy(), mu, g)

        def advance(window: Window) -> tuple[Window, np.ndarray]:
            for _ in range(model.period):
                stop_if_cancelled()
                mean, posterior, verdict = _iteration(model, columns, window)
            outcome = verdict()
            running = to_host(outcome == RUNNING)
            done = xp.asarray(np.flatnonzero(~running))
            signals = window.signal[done]
            x[signals] = mean.T[done]
            variance[signals], activity[signals] = posterior.variance.T[done], posterior.activity.T[done]
            status[signals], iterations[signals] = outcome[done], window.iterations[done]
            noise[signals] = _scalars(window).noise[done]
            return window, running

        if xp is np:
            drain(count, (n + rows**2) * b.dtype.itemsize, start, advance)
        else:
            _all_at_once(start(slice(0, count)), advance)
        return Result(x, status, iterations, variance, activity, noise_var=noise)

    return iterate


def working_entries(model: Model) -> int:
    """The most numbers that an iteration holds for a signal."""
    rows, n = model.B.shape
    products = 0 if keeps_outer_products(model.B) else 3 * rows * n
    return 5 * rows**2 + products + (12 + 4 * len(model.prior.variances)) * n


def _all_at_once(window: Window, advance: Callable[[Window], tuple[Window, np.ndarray]]) -> None:
    while len(window.signal):
        window, running = advance(window)
        if not running.all():
            keep = namespace(window.g).asarray(np.flatnonzero(running))
            window = Window(*(array[..., keep] for array in window))


def _iteration(
    model: Model, columns: Columns, window: Window
) -> tuple[Array, Posterior, Callable[[], Array]]:
    """Advance every signal once, in place. The last value gives the signals' status."""
    xp, state, mu, g = namespace(window.g), _scalars(window), window.mu, window.g
    s, k = columns.solve(g, state.noise, window.b - columns.B @ mu)
    if model.learn_noise:
        _refit_noise(model, state, s, (g * k).sum(axis=0))
    if model.columns < len(g):  # an entry that nothing measures passes for a typical one seen at 0
        k = xp.where(k == 0, 1 / (g + xp.minimum(state.v, 1)), k)
    total = 1 / k
    v = xp.maximum(total - g, LEAST_SHARE * g)
    pull = columns.adjoint @ s
    r = mu + total * pull
    state.v[:] = len(v) / (1 / v).sum(axis=0)

    energy, prior = abs2(r), model.prior
    if model.learn_prior:
        learned = window.table[len(state) :].reshape(2, len(prior.variances), 1, -1)
        prior = replace(prior, log_weights=learned[0], variances=learned[1])
    posterior = prior.posterior(energy, v, parts_of(r.dtype))
    if model.learn_prior:
        window.table[len(state) :] = _refit_prior(prior.variances[1:], posterior.shares, energy, v, state.v)
    x = posterior.gain * r
    change = abs2(x - mu - g * pull).sum(axis=0)
    t = posterior.variance.sum(axis=0) / model.columns

    state.stalls[:] += (t >= state.least_t) & (change >= state.least_change)
    state.stalls[:] *= xp.where((t < state.least_t) & (2 * t < state.t), 0.5, 1)
    xp.minimum(state.least_t, t, out=state.least_t)
    xp.minimum(state.least_change, change, out=state.least_change)
    weight, most_share = _caution(state.stalls)
    share = xp.minimum(xp.maximum(posterior.variance / v, LEAST_SHARE), most_share)
    ratio = share / (1 - share)
    mu += weight * (x + ratio * (x - r) - mu)
    g += weight * (ratio * v - g)
    state.t[:] += weight * (t - state.t)
    window.iterations[:] += 1

    def verdict() -> Array:
        # While the damped t lags far behind, the predicted error is too large to compare with.
        settled = (change <= model.tol**2 * model.columns * t) & (t >= 0.8 * state.t)
        settled |= change < model.resolution**2 * abs2(x).sum(axis=0)
        sound = (abs2(window.b - columns.B @ x).sum(axis=0) <= state.misfit_limit) & xp.isfinite(change + t)
        outcome = xp.where(window.iterations < model.max_iter, RUNNING, Status.MAX_ITER.value)
        outcome = xp.where(state.stalls > MOST_STALLS, Status.STALLED.value, outcome)
        outcome = xp.where(settled, Status.CONVERGED.value, outcome)
        return xp.where(sound, outcome, Status.DIVERGED.value)

    return x, posterior, verdict


def _caution(stalls: Array) -> tuple[Array, Array]:
    """The weight of the new Gaussians, and the most that `variance / v` may be.

    One short signal in twenty cycles however it is damped. Narrowing its Gaussians ends that.
    """
    return DAMPING / (1 + stalls / 30), MOST_SHARE / (1 + (stalls / 120) ** 2)


def _refit_noise(model: Model, state: Scalars, s: Array, fitted: Array) -> None:
    """One step of EM. The noise has mean `noise s`, and variance `noise` in `fitted` dimensions."""
    xp = namespace(s)
    energy = abs2(state.noise * s).sum(axis=0) + state.leftover + state.noise * fitted
    state.noise[:] = xp.maximum(energy / model.measurements, state.noise_floor)


def _refit_prior(slabs: Array, shares: Array, energy: Array, v: Array, typical_v: Array) -> Array:
    """The log weights and then the variances after one step of EM, with a noise level for each entry."""
    xp = namespace(v)
    counts = shares.sum(axis=1) + 1e-6
    shrink = slabs / (slabs + v)
    moments = (shares[1:] * shrink * (shrink * energy + v)).sum(axis=1)
    slabs = xp.maximum(moments / counts[1:], LEAST_SPREAD * typical_v)
    return xp.concatenate([xp.log(counts / len(v)), xp.zeros_like(slabs[:1]), slabs])


def _scalars(window: Window) -> Scalars:
    return Scalars(*(window.table[i] for i in range(len(Scalars._fields))))
