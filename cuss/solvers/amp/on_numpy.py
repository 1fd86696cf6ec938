"""The AMP iteration in NumPy. `kernels/amp.cuh` is its twin, step for step.

With `l` the squared row norms of `B`, an iteration is

    s = (b - B x + t l s) / (t l + noise);   v = n / Σ(l / (t l + u noise))
    x, variance = denoise(x + v Bᴴ s, v);   t = mean(variance)

`s`, `t` and the `x` inside the denoiser's argument are damped. The `x` in `B x` must not be.

`u` is 1 for a matrix of independent entries. For orthogonal rows it is `1 - t / v`, which gives the fixed
points of vector AMP. With 1 there, the variances come out too large: `A = I` would give `v = noise + t`.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cuss.device import Array
from cuss.matrices.operator import Operator, adjoint
from cuss.priors.mixture import Posterior
from cuss.solvers.amp.state import Iterate, Model, Scalars
from cuss.solvers.result import RUNNING, Result, Status
from cuss.solvers.window import abs2, drain, from_planes, inner, multiply, planar, to_planes

DAMPING = 0.7
MOST_STALLS = 120
LEAST_SPREAD = 4
"""A learned Gaussian narrower than this many times `v` could not be told from the point mass."""


class Window(NamedTuple):
    signal: np.ndarray
    iterations: np.ndarray
    table: np.ndarray
    b: np.ndarray
    s: np.ndarray
    x: np.ndarray
    damped: np.ndarray


def prepare(model: Model) -> Iterate:
    B = planar(model.B)
    backward = adjoint(B)
    n = model.B.shape[1]

    def iterate(b: np.ndarray, table: np.ndarray) -> Result:
        count, real = len(b), table.dtype
        x, variance, activity = (np.empty((count, n), dtype) for dtype in (b.dtype, real, real))
        status, iterations, noise = (np.empty(count, dtype) for dtype in (np.int8, np.int32, real))

        def start(rows: slice) -> Window:
            planes = to_planes(b[rows])
            parts, _, width = planes.shape
            signals = np.arange(rows.start, rows.stop)
            first_x, first_damped = np.zeros((2, parts, n, width), real)
            return Window(
                signals, 0 * signals, table[:, rows].copy(), planes, 0 * planes, first_x, first_damped
            )

        def advance(window: Window) -> tuple[Window, np.ndarray]:
            state = Scalars(*window.table[: len(Scalars._fields)])
            for _ in range(model.period):
                window, posterior, verdict = _iteration(model, B, backward, window, state)
            outcome = verdict()
            done = np.flatnonzero(outcome != RUNNING)
            signals = window.signal[done]
            x[signals] = from_planes(window.x.take(done, axis=-1))
            variance[signals], activity[signals] = posterior.variance.T[done], posterior.activity.T[done]
            status[signals], iterations[signals] = outcome[done], window.iterations[done]
            noise[signals] = state.noise[done]
            return window, outcome == RUNNING

        drain(count, n * b.dtype.itemsize, start, advance, stored=not isinstance(model.B, Operator))
        return Result(x, status, iterations, variance, activity, noise_var=noise)

    return iterate


def _iteration(
    model: Model, B: Array, backward: Array, window: Window, state: Scalars
) -> tuple[Window, Posterior, Callable[[], np.ndarray]]:
    """Advance every signal once. The last value gives the signals' status, for when it is wanted."""
    s_weight, x_weight, t_weight = (1, 1, 1) if model.textbook else _damping(state.stalls)
    residual = window.b - multiply(B, window.x)
    if model.textbook:
        r = multiply(backward, _update_textbook(model, window, state, residual))
    else:
        r = multiply(backward, _update_measurements(model, window, state, residual, s_weight))
    r += window.damped

    energy = abs2(r)
    prior = model.prior
    if model.learn_prior:
        log_weights, variances = window.table[len(state) :].reshape(2, len(prior.variances), 1, -1)
        prior = replace(prior, log_weights=log_weights, variances=variances)
    posterior = prior.posterior(energy, state.v, len(r))
    if model.learn_prior:
        _refit(log_weights[:, 0], variances[:, 0], posterior.shares, energy, state.v)
    x = np.multiply(r, posterior.gain, out=r)

    step = np.subtract(x, window.damped, out=window.x)
    change = inner(step, step)
    step *= x_weight
    window.damped[...] += step
    t = np.minimum(posterior.variance.sum(axis=0) / model.columns, model.least_squares_gain * state.noise)
    _track_progress(state, t, change)
    state.t[:] += t_weight * (t - state.t)
    window.iterations[:] += 1

    def verdict() -> np.ndarray:
        # While the damped t lags far behind, the predicted error is too large to compare with.
        settled = (change <= model.tol**2 * model.columns * t) & (t >= 0.8 * state.t)
        outcome = np.where(window.iterations < model.max_iter, RUNNING, Status.MAX_ITER)
        outcome[state.stalls > MOST_STALLS] = Status.STALLED
        outcome[settled | (change < model.resolution**2 * inner(x, x))] = Status.CONVERGED
        outcome[~((inner(residual, residual) <= state.misfit_limit) & np.isfinite(change + t))] = (
            Status.DIVERGED
        )
        return outcome

    return window._replace(x=x), posterior, verdict


def _update_measurements(
    model: Model, window: Window, state: Scalars, residual: np.ndarray, weight: Array
) -> np.ndarray:
    """Update `s`, `v` and the noise, and return `v s`."""
    s = window.s
    t = state.t
    tp = model.gains[:, None] * t
    new = tp * s
    new += residual
    new /= tp + state.noise
    tp += state.noise * np.maximum(1 - t / state.v, 0.1) if model.orthogonal else state.noise
    state.v[:] = model.columns / (model.gains @ np.reciprocal(tp, out=tp))
    if model.learn_noise:
        noise_estimate = state.noise * new
        energy = inner(noise_estimate, noise_estimate) + state.leftover
        energy += state.noise * model.columns * t / state.v
        noise = energy / model.measurements
        # EM creeps down from a first guess that is too high, so a falling step is taken twice.
        state.noise[:] = np.maximum(noise * np.clip(noise / state.noise, 0.5, 1), state.noise_floor)
    new -= s
    new *= np.where(window.iterations == 0, 1, weight)
    s += new
    return np.multiply(s, state.v, out=new)


def _update_textbook(model: Model, window: Window, state: Scalars, residual: np.ndarray) -> np.ndarray:
    """`z = y - A x + z Σvariance / (m v)` and `v = ‖z‖² / m`, with `z` in the place of `s`."""
    z = window.s
    z *= model.columns * state.t / (model.measurements * state.v)
    z += residual
    state.v[:] = np.maximum(inner(z, z) / model.measurements, state.noise_floor)
    return z


def _refit(
    log_weights: np.ndarray, variances: np.ndarray, shares: Array, energy: np.ndarray, v: np.ndarray
) -> None:
    """One step of EM on the prior, in place."""
    counts = shares.sum(axis=1) + 1e-6
    shrink = variances[1:] / (variances[1:] + v)
    mean_energy = np.einsum("kjs,js->ks", shares[1:], energy) / counts[1:]
    variances[1:] = np.maximum(shrink * (shrink * mean_energy + v), LEAST_SPREAD * v)
    log_weights[:] = np.log(counts / len(energy))


def _track_progress(state: Scalars, t: np.ndarray, change: np.ndarray) -> None:
    """A stall brings neither the variance nor the step to a new low. A plunge forgives half of them."""
    lower = t < state.least_t
    state.stalls[:] += ~(lower | (change < state.least_change))
    state.stalls[lower & (2 * t < state.t)] *= 0.5
    np.minimum(state.least_t, t, out=state.least_t)
    np.minimum(state.least_change, change, out=state.least_change)


def _damping(stalls: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The weights of the new `s`, `x` and `t`.

    Short signals fall into cycles. Slowing `t` most and `s` least ends them; slowing all alike does not.
    """
    x_weight = DAMPING / np.sqrt(1 + stalls / 20)
    return np.minimum(DAMPING, 1.7 * x_weight), x_weight, DAMPING / (1 + stalls / 5)
