"""`cuss.amp_mmv`: AMP whose denoiser takes all the antennas of a device together.

On the conditioned system `b = B x + noise`, with `l` the squared row norms of `B`, an iteration is

    s = (b - B x + t l s) / (t l + noise);   v = n / Σ(l / (t l + noise))
    x, variance = denoise(x + v Bᴴ s, v);   t = mean(variance)

`s`, `t` and the `x` inside the denoiser's argument are damped. Many antennas make the denoiser nearly a step,
and the iteration falls into cycles. So the damping grows whenever `t` reaches no clear new low.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cuss.device import Array, checks, namespace, parts_of, real_dtype, to_backend
from cuss.matrices.operator import Operator, apply
from cuss.priors.mixture import Mixture
from cuss.priors.models import Prior, check_prior
from cuss.solvers.amp.conditioning import Conditioned, condition
from cuss.solvers.antennas.loop import iterate
from cuss.solvers.problem import Antennas, Problem, Progress
from cuss.solvers.result import Result

DAMPING = 0.7


class _State(NamedTuple):
    """Vectors are `(trials, antennas, length)`, so that one matrix product serves them all."""

    b: Array
    s: Array
    x: Array
    damped: Array
    noise: Array
    t: Array
    least_t: Array
    stalls: Array
    variance: Array
    activity: Array
    excess: Array


def amp_mmv(
    A: Array,
    y: Antennas,
    prior: Prior,
    noise_var: Array,
    *,
    max_iter: int = 400,
    tol: float = 1e-2,
    device: str | None = None,
    progress: Progress | None = None,
) -> Result:
    """Estimate the posterior of `x` in `y = A x + noise`, where a row of `x` is active as a whole.

    Args:
        A: `(m, n)`, dense or sparse.
        y: `(..., m, antennas)`.
        prior: The law of a device at one antenna. Its variance per entry is the device's path gain.
        noise_var: `E|noise|²` of one measurement at one antenna, once or per trial.
        max_iter: The most iterations for a trial.
        tol: A trial stops when `‖Δx‖ < tol sqrt(Σ variance)`, or when it moves by no more than rounding.
        device: "auto", "cuda", "cpu" or "numpy". The default is `CUSS_DEVICE`, or else "auto".
        progress: Called with the number of trials that have just been finished.

    Returns:
        The posterior mean as `x`, `(..., n, antennas)`. `activity` and `variance`, which is the mean over a
        device's antennas, are `(..., n)`.
    """
    problem = Problem.check_antennas(A, y, device)
    xp, real = problem.xp, real_dtype(problem.dtype)
    (m, n), antennas = problem.A.shape, problem.y.shape[2]
    law = check_prior(prior).mixture(n)
    noise = problem.per_signal("noise_var", noise_var)
    max_iter, tol = checks.stopping(max_iter, tol)

    system = problem.once(condition, lambda: condition(problem.A, xp, problem.dtype))
    seen = system.norms > 0
    received = law.scaled(system.norms[:, None])
    unit = math.sqrt(received.power.sum() / seen.sum()) or 1.0
    advance = _iteration(system, received.scaled(1 / unit).on(xp, np.float64), tol)
    scale = xp.asarray(unit / np.where(seen, system.norms, np.inf))
    # Nothing measures the other devices, so they keep their prior.
    unseen_variance = xp.asarray(np.where(seen, 0, law.power[:, 0]))

    def solve(y: Array, rows: slice) -> Result:
        count, given = len(y), xp.asarray(noise[rows])
        b, _ = system.transform((y.transpose(0, 2, 1) / unit).reshape(-1, m))
        b = b.reshape(count, antennas, b.shape[1])
        floor = xp.maximum(_mean_energy(b).mean(axis=1) * (4 * float(np.finfo(real).eps)) ** 2, 1e-25)
        x, damped = (xp.zeros((count, antennas, n), b.dtype) for _ in range(2))
        zero, blank, floored = xp.zeros(count), xp.zeros((count, n)), xp.maximum(given / unit**2, floor)
        first = _State(b, 0 * b, x, damped, floored, zero + 1, zero + np.inf, zero, blank, blank, zero)
        last, status, iterations = iterate(first, advance, max_iter)
        x = to_backend((last.x * scale.astype(real)).transpose(0, 2, 1), xp)
        variance = (last.variance * scale**2 + unseen_variance).astype(real)
        return Result(x, status, iterations, variance, last.activity.astype(real), noise_var=given)

    return problem.run(solve, 8 * problem.dtype.itemsize * antennas * (n + m) + 192 * n, progress)


def _iteration(system: Conditioned, prior: Mixture, tol: float) -> Callable[[_State], _State]:
    xp, real = namespace(system.gains), system.gains.dtype
    backward, gains = system.adjoint, system.gains.astype(np.float64)
    columns = int(np.count_nonzero(system.norms))
    rounding = max(1e-12, 8 * float(np.finfo(real).eps))

    def advance(state: _State) -> _State:
        weight = DAMPING / xp.sqrt(1 + state.stalls / 20)
        t = xp.minimum(state.t, system.least_squares_gain * state.noise)
        onsager = t[:, None] * gains
        precision = 1 / (onsager + state.noise[:, None])
        s = state.b - _multiply(system.B, state.x) + onsager.astype(real)[:, None] * state.s
        s *= precision.astype(real)[:, None]
        s = state.s + xp.where(xp.isinf(state.least_t), 1, weight).astype(real)[:, None, None] * (s - state.s)
        v = columns / (precision * gains).sum(axis=1)

        x = _multiply(backward, v.astype(real)[:, None, None] * s)
        x += state.damped
        energy = _mean_energy(x)
        gain, variance, activity, _ = prior.posterior_of_rows(energy.T, v, parts_of(x.dtype), x.shape[1])
        gain, variance = gain.T, variance.T
        _scale(x, gain)

        move = xp.subtract(x, state.damped, out=state.x)
        change, error = _mean_energy(move).sum(axis=1), variance.sum(axis=1)
        _scale(move, weight[:, None])
        damped = xp.add(state.damped, move, out=state.damped)
        resolution = rounding**2 * (gain**2 * energy).sum(axis=1) + 1e-25 * (error + 1e-100)
        new_t = error / columns
        # While the damped t lags far behind, the predicted error is too large to compare with.
        excess = xp.where(new_t < 0.8 * t, change / resolution, change / (resolution + tol**2 * error))
        return state._replace(
            s=s,
            x=x,
            damped=damped,
            t=state.t + DAMPING / (1 + state.stalls / 5) * (new_t - state.t),
            least_t=xp.minimum(state.least_t, new_t),
            stalls=state.stalls + (new_t >= xp.minimum(state.least_t, 0.9 * state.t)),
            variance=variance,
            activity=activity.T,
            excess=excess + 0 * (resolution + error),  # an overflow becomes NaN
        )

    return advance


def _multiply(B: Array | Operator, vectors: Array) -> Array:
    return apply(B, vectors.reshape(-1, B.shape[1])).reshape(*vectors.shape[:2], B.shape[0])


def _scale(vectors: Array, factors: Array) -> None:
    """Multiply in place, by `(trials, length or 1)`. Tiny factors are 0, since a CPU crawls on denormals."""
    vectors *= (factors * (factors > 1e-15)).astype(vectors.dtype)[:, None]


def _mean_energy(vectors: Array) -> Array:
    """The mean of `|a|²` over the antennas: `(trials, length)` in double precision."""
    xp = namespace(vectors)
    count, antennas, length = vectors.shape
    parts = xp.ascontiguousarray(vectors).view(real_dtype(vectors.dtype))
    sums = np.einsum("taj,taj->tj", parts, parts) if xp is np else xp.square(parts).sum(axis=1)
    sums = sums.astype(np.float64).reshape(count, length, parts_of(vectors.dtype)) / antennas
    return sums[..., 0] + sums[..., 1] if vectors.dtype.kind == "c" else sums[..., 0]
