"""`cuss.covariance_detect`: the devices' powers by maximum likelihood, from the sample covariance alone.

The work is in double precision whatever the input: path gains that span 60 dB leave single precision no
digit of `C⁻¹`.
"""

import functools
from typing import NamedTuple

import numpy as np

from cuss.device import Array, checks, is_sparse, namespace, parts_of, real_dtype, to_backend, to_host
from cuss.metrics import energies
from cuss.priors.mixture import sigmoid
from cuss.solvers.antennas import on_cpu
from cuss.solvers.antennas.descent import MOST_PILOT_LENGTH, Descent
from cuss.solvers.antennas.loop import iterate
from cuss.solvers.problem import Antennas, Problem, Progress
from cuss.solvers.result import Result

MOST_ENTRIES = 1 << 25
_LEAST_NOISE = 1e-10
"""Of a measurement's power. It keeps `C` invertible."""


class _State(NamedTuple):
    S: Array
    noise: Array
    ceiling: Array
    power: Array
    excess: Array


def covariance_detect(
    A: Array,
    y: Antennas,
    noise_var: Array,
    *,
    gains: checks.Vector = None,
    max_iter: int = 200,
    tol: float = 0.03,
    device: str | None = None,
    progress: Progress | None = None,
) -> Result:
    """Minimise `log det C + tr(C⁻¹ S)` over powers `x ≥ 0`, by descending on one device at a time.

    Here `C = A diag(x) Aᴴ + noise_var I` and `S = y yᴴ / antennas`. With enough antennas this finds more
    active devices than there are measurements.

    Args:
        A: `(m, n)`, with `m` up to 1024 and up to 2²⁵ entries. A sparse one is made dense.
        y: `(..., m, antennas)`.
        noise_var: `E|noise|²` of one measurement at one antenna, once or per trial.
        gains: The power that a device has when active, once or per device, if that is known. It bounds `x`.
        max_iter: The most passes over the devices.
        tol: A trial stops when no power would move by more than `tol` of its standard error.
        device: "auto", "cuda", "cpu" or "numpy". The default is `CUSS_DEVICE`, or else "auto".
        progress: Called with the number of trials that have just been finished.

    Returns:
        Each device's power as `x`, real and `(..., n)`. With `gains`, also its `activity`.
    """
    problem = Problem.check_antennas(A, y, device)
    xp, real, wide = problem.xp, real_dtype(problem.dtype), np.result_type(problem.dtype, np.float64)
    (m, n), antennas = problem.A.shape, problem.y.shape[2]
    if m > MOST_PILOT_LENGTH or m * n > MOST_ENTRIES:
        limits = f"{MOST_PILOT_LENGTH} rows and {MOST_ENTRIES:,} entries"
        raise ValueError(f"A has shape {(m, n)}; covariance_detect takes at most {limits}: use amp_mmv")
    noise = problem.per_signal("noise_var", noise_var)
    known = None if gains is None else _per_device(gains, n)
    max_iter, tol = checks.stopping(max_iter, tol)

    descent, squares, scale = problem.once(covariance_detect, lambda: _prepare(problem, wide))
    # A device that nothing measures is held at 0.
    bounds = xp.asarray(np.where(squares > 0, np.inf, 0) if known is None else known * squares)
    samples = antennas * parts_of(wide) / 2
    advance = functools.partial(_pass, descent, max(tol, 1e-100) / samples**0.5)

    def solve(y: Array, rows: slice) -> Result:
        count, given = len(y), xp.asarray(noise[rows])
        unit = xp.maximum(energies(y.reshape(count, m * antennas)) / (m * antennas), given)
        unit = xp.where(unit > 0, unit, 1.0)
        y = y.astype(wide) / xp.sqrt(antennas * unit)[:, None, None]
        S, floored = descent.summarise(y), xp.maximum(given / unit, _LEAST_NOISE)
        first = _State(S, floored, bounds / unit[:, None], xp.zeros((count, n)), xp.zeros(count))
        last, status, iterations = iterate(first, advance, max_iter)
        x = (last.power * unit[:, None] * scale).astype(real)
        activity = None
        if known is not None:
            activity = (_activity(descent, last, samples) if count else x).astype(real)
        return Result(x, status, iterations, activity=activity, noise_var=given)

    footprint = descent.trial_bytes + 3 * wide.itemsize * m * antennas + 128 * n
    return problem.run(solve, footprint, progress, descent.piece_sizes)


def _per_device(gains: Array, n: int) -> np.ndarray:
    values = checks.reals("gains", gains).squeeze()
    if values.shape not in ((), (n,)):
        raise ValueError(
            f"gains has shape {values.shape}; it must be one number, or one for each of {n} devices"
        )
    return values


def _prepare(problem: Problem, dtype: np.dtype) -> tuple[Descent, np.ndarray, Array]:
    """The descent on the columns of `A` scaled to norm 1, their squared norms, and a power's scale back."""
    A = to_host(problem.A)
    pilots = (A.toarray() if is_sparse(A) else A).T.astype(dtype, order="C")
    squares = energies(pilots)
    if not squares.any():
        raise ValueError("A is all zeros, so y says nothing about x; it needs a non-zero entry")
    divisors = np.where(squares > 0, squares, 1)
    pilots /= np.sqrt(divisors)[:, None]
    descent = on_cpu.compiled(problem, pilots) or Descent(to_backend(pilots, problem.xp))
    return descent, squares, problem.xp.asarray(1 / divisors)


def _pass(descent: Descent, tolerance: float, state: _State) -> _State:
    """Visit the devices that would move, the most urgent first."""
    xp = namespace(state.power)
    inverse, k, q = descent.survey(state.S, state.power, state.noise)
    # A power's standard error is 1 / (k sqrt(samples)).
    urgency = abs(xp.clip((q / k - 1) / k, -state.power, state.ceiling - state.power)) * k
    order = xp.argsort(-urgency, axis=1).astype(np.int32)
    visits = (urgency > 0.1 * tolerance).sum(axis=1).astype(np.int32)
    descent.descend(state.S, inverse, state.power, state.ceiling, order, visits)
    return state._replace(excess=urgency.max(axis=1) / tolerance + 0 * state.power.sum(axis=1))


def _activity(descent: Descent, state: _State, samples: float) -> Array:
    """The posterior of a device's full power against none, with the others at their estimates.

    The prior rate is the trial's mean of power over gain.
    """
    xp, gain, power = namespace(state.power), state.ceiling, state.power
    _, k, q = descent.survey(state.S, state.power, state.noise)
    off = xp.maximum(1 - power * k, 1e-12)
    on = off + gain * k
    evidence = samples * (gain * q / (on * off) - xp.log(on / off))
    rate = ((power / xp.where(gain > 0, gain, 1.0)).sum(axis=1, keepdims=True) + 0.5) / (power.shape[1] + 1)
    return sigmoid(evidence + xp.log(rate / (1 - rate)))
