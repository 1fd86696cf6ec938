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
from cuss.solvers.antennas.descent import MOST_PILOT_LENGTH, descend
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
        device: "auto", "cuda" or "cpu". The default is `CUSS_DEVICE`, or else "auto".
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

    pilots, squares = _unit_pilots(problem.A, wide)
    # A device that nothing measures is held at 0.
    bounds = np.where(squares > 0, np.inf, 0) if known is None else known * squares
    pilots, bounds, scale = (
        to_backend(a, xp) for a in (pilots, bounds, 1 / np.where(squares > 0, squares, 1))
    )
    samples = antennas * parts_of(wide) / 2
    advance = functools.partial(_pass, pilots, max(tol, 1e-100) / samples**0.5)

    def solve(y: Array, rows: slice) -> Result:
        count, given = len(y), xp.asarray(noise[rows])
        unit = xp.maximum(energies(y.reshape(count, m * antennas)) / (m * antennas), given)
        unit = xp.where(unit > 0, unit, 1.0)
        y = y.astype(wide) / xp.sqrt(antennas * unit)[:, None, None]
        S, floored = to_backend(y @ y.conj().swapaxes(1, 2), xp), xp.maximum(given / unit, _LEAST_NOISE)
        first = _State(S, floored, bounds / unit[:, None], xp.zeros((count, n)), xp.zeros(count))
        last, status, iterations = iterate(first, advance, max_iter)
        x = (last.power * unit[:, None] * scale).astype(real)
        activity = None
        if known is not None:
            activity = (_activity(pilots, last, samples) if count else x).astype(real)
        return Result(x, status, iterations, activity=activity, noise_var=given)

    return problem.run(solve, wide.itemsize * m * (4 * n + 8 * m + 3 * antennas) + 128 * n, progress)


def _per_device(gains: Array, n: int) -> np.ndarray:
    values = checks.reals("gains", gains).squeeze()
    if values.shape not in ((), (n,)):
        raise ValueError(
            f"gains has shape {values.shape}; it must be one number, or one for each of {n} devices"
        )
    return values


def _unit_pilots(A: Array, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray]:
    """The columns of `A` as rows of norm 1, and their squared norms."""
    A = to_host(A)
    pilots = (A.toarray() if is_sparse(A) else A).T.astype(dtype, order="C")
    squares = energies(pilots)
    if not squares.any():
        raise ValueError("A is all zeros, so y says nothing about x; it needs a non-zero entry")
    return pilots / np.sqrt(np.where(squares > 0, squares, 1))[:, None], squares


def _survey(pilots: Array, state: _State) -> tuple[Array, Array, Array]:
    """`C⁻¹` afresh, so that rounding does not pile up, and every device's `aᴴC⁻¹a` and `aᴴC⁻¹SC⁻¹a`."""
    xp = namespace(pilots)
    C = (pilots.T * state.power[:, None]) @ pilots.conj()
    inverse = xp.linalg.inv(C + state.noise[:, None, None] * xp.eye(pilots.shape[1]))
    inverse = to_backend((inverse + inverse.conj().swapaxes(1, 2)) / 2, xp)
    u = pilots @ inverse.swapaxes(1, 2)
    return inverse, xp.maximum(_inner(u, pilots[None]), 1e-100), _inner(u, u @ state.S.swapaxes(1, 2))


def _pass(pilots: Array, tolerance: float, state: _State) -> _State:
    """Visit the devices that would move, the most urgent first."""
    xp = namespace(pilots)
    inverse, k, q = _survey(pilots, state)
    # A power's standard error is 1 / (k sqrt(samples)).
    urgency = abs(xp.clip((q / k - 1) / k, -state.power, state.ceiling - state.power)) * k
    order = xp.argsort(-urgency, axis=1).astype(np.int32)
    visits = (urgency > 0.1 * tolerance).sum(axis=1).astype(np.int32)
    descend(pilots, state.S, inverse, state.power, state.ceiling, order, visits)
    return state._replace(excess=urgency.max(axis=1) / tolerance + 0 * state.power.sum(axis=1))


def _activity(pilots: Array, state: _State, samples: float) -> Array:
    """The posterior of a device's full power against none, with the others at their estimates.

    The prior rate is the trial's mean of power over gain.
    """
    xp, gain, power = namespace(pilots), state.ceiling, state.power
    _, k, q = _survey(pilots, state)
    off = xp.maximum(1 - power * k, 1e-12)
    on = off + gain * k
    evidence = samples * (gain * q / (on * off) - xp.log(on / off))
    rate = ((power / xp.where(gain > 0, gain, 1.0)).sum(axis=1, keepdims=True) + 0.5) / (len(pilots) + 1)
    return sigmoid(evidence + xp.log(rate / (1 - rate)))


def _inner(a: Array, b: Array) -> Array:
    """`Re(aᴴ b)` along the last axis."""
    xp = namespace(a)
    a, b = (xp.ascontiguousarray(array).view(np.float64) for array in (a, b))
    return np.einsum("...j,...j->...", a, b) if xp is np else (a * b).sum(axis=-1)
