"""The iteration of `method` in NumPy, on a window of signals in planes."""

from typing import NamedTuple

import numpy as np

from cuss.device import Array
from cuss.solvers.lasso.method import BACKOFF, BALANCE, LEEWAY, RELAXATION, Batch, Penalty, Stop
from cuss.solvers.lasso.system import Reflected, System, adjoint
from cuss.solvers.result import RUNNING, Result, Status
from cuss.solvers.window import abs2, drain, from_planes, inner, multiply, planar, to_planes


class _State(NamedTuple):
    index: Array
    b: Array
    lam: Array
    group_lam: Array
    v: Array
    q: Array
    tau: Array
    x_old: Array
    theta_old: Array
    iterations: Array
    due: Array


class _Iterate(NamedTuple):
    x: Array
    fit: Array  # B x
    theta: Array
    pull: Array  # Bᴴ θ


class Solver:
    def __init__(self, system: System, penalty: Penalty) -> None:
        B = system.B
        self.B = Reflected(planar(B.A), planar(B.w)) if isinstance(B, Reflected) else planar(B)
        self.BH = adjoint(self.B)
        self.bound = system.bound[:, None]
        self.weight = penalty.weight[:, None]
        self.groups = groups = penalty.groups
        if groups:
            from scipy.sparse import csr_array

            self.membership = csr_array((np.ones_like(penalty.weight), groups.members, groups.starts))
            self.group_weight = self.weight[groups.members[groups.starts[:-1]]]

    def __call__(self, batch: Batch, stop: Stop) -> Result:
        count, n = len(batch.b), len(self.weight)
        x = np.empty((count, n), batch.b.dtype)
        result = Result(x, np.empty(count, np.int8), np.empty(count, np.int32))
        if count == 0:
            return result

        def advance(state: _State) -> tuple[_State, Array]:
            iterate = self._round(state, stop.round)
            state = state._replace(iterations=state.iterations + stop.round)
            status = self._status(state, iterate, stop)
            done = np.flatnonzero(status != RUNNING)
            rows = state.index[done]
            result.x[rows] = from_planes(iterate.x.take(done, axis=-1))
            result.status[rows], result.iterations[rows] = status[done], state.iterations[done]
            return self._retune(state, iterate), status == RUNNING

        # Counting one plane widens the window for complex signals, which their larger products repay.
        drain(count, self.weight.nbytes, lambda rows: self._start(batch, rows), advance)
        return result

    def _start(self, batch: Batch, rows: slice) -> _State:
        """`x = 0`, and for `θ` the measurements scaled to be about feasible."""
        b, lam, group_lam = to_planes(batch.b[rows]), batch.lam[rows].copy(), batch.group_lam[rows].copy()
        pull = multiply(self.BH, b)
        t = np.maximum((np.sqrt(abs2(pull)) / self.weight).max(0) / (lam + group_lam), 1)
        tau, theta = np.sqrt(t), b / t
        v, q = pull * (tau / t), tau * self.bound * theta
        index, (iterations, due) = np.arange(rows.start, rows.stop), np.zeros((2, len(t)), np.int64)
        return _State(index, b, lam, group_lam, v, q, tau, np.zeros_like(v), theta, iterations, due)

    def _round(self, state: _State, steps: int) -> _Iterate:
        v, q, tau = state.v, state.q, state.tau
        threshold = self.weight * (tau * state.lam)
        group_threshold = self.group_weight * (tau * state.group_lam) if self.groups else None
        load = tau * self.bound
        gain, push = 1 / (1 + load), RELAXATION * tau
        x = np.empty_like(v)
        for remaining in reversed(range(steps)):
            kept = self._kept(v, threshold, group_threshold)
            fit = multiply(self.B, np.multiply(v, kept, out=x))
            theta = q + state.b
            theta -= 2 * fit
            theta *= gain
            if remaining:
                # x is a multiple of v, so relaxing towards it is one product.
                kept *= RELAXATION
                kept += 1 - RELAXATION
                v *= kept
                v += multiply(self.BH, push * theta)
                fit += load * theta
                fit -= q
                fit *= RELAXATION
                q += fit
        return _Iterate(x, fit, theta, multiply(self.BH, theta))

    def _kept(self, v: Array, threshold: Array, group_threshold: Array | None) -> Array:
        """The share of each entry that the prox keeps: entries shrink first, and then their groups."""
        modulus = np.abs(v[0]) if len(v) == 1 else np.sqrt(abs2(v))
        if not self.groups:
            return _shrinkage(modulus, threshold)
        norm = self._group_norms(np.maximum(modulus, threshold) - threshold)
        kept = _shrinkage(modulus, threshold)
        kept *= _shrinkage(norm, group_threshold).take(self.groups.label, axis=0)
        return kept

    def _group_norms(self, modulus: Array) -> Array:
        return np.sqrt(self.membership @ np.square(modulus))

    def _status(self, state: _State, iterate: _Iterate, stop: Stop) -> Array:
        x, fit, theta, pull = iterate
        slack = stop.rounding * np.sqrt(inner(theta, theta))
        size, excess = np.sqrt(abs2(x)), (np.sqrt(abs2(pull)) - slack) / self.weight - state.lam
        penalty = state.lam * _total(self.weight * size)
        if self.groups:
            penalty += state.group_lam * _total(self.group_weight * self._group_norms(size))
            excess = self._group_norms(np.maximum(excess, 0))
        t = np.maximum((excess.max(0) + state.lam) / (state.group_lam + state.lam), 1)
        residual = state.b - fit
        mismatch = residual - theta / t
        objective = inner(residual, residual) / 2 + penalty
        gap = inner(mismatch, mismatch) / 2 + penalty - _total(np.einsum("pjs,pjs->js", x, pull)) / t
        status = np.where(state.iterations < stop.last, RUNNING, Status.MAX_ITER)
        status[np.maximum(gap, 0) <= (stop.tol - stop.rounding) * objective] = Status.CONVERGED
        status[~np.isfinite(gap + objective)] = Status.DIVERGED
        return status

    def _retune(self, state: _State, iterate: _Iterate) -> _State:
        x, fit, theta, pull = iterate
        due = state.iterations >= state.due
        whole = self._ratio(x, theta)
        recent = self._ratio(x - state.x_old, theta - state.theta_old)
        target = BALANCE * np.clip(recent, whole / LEEWAY, whole * LEEWAY)
        tau = np.where(due & np.isfinite(target) & (target > 0), np.sqrt(state.tau * target), state.tau)
        return state._replace(
            v=x + tau * pull,
            q=fit + tau * self.bound * theta,
            tau=tau,
            x_old=np.where(due, x, state.x_old),
            theta_old=np.where(due, theta, state.theta_old),
            due=np.where(due, BACKOFF * state.iterations, state.due).astype(np.int64),
        )

    def _ratio(self, x: Array, theta: Array) -> Array:
        return np.sqrt(inner(x, x) / inner(theta, self.bound * theta))


def _shrinkage(size: Array, threshold: Array) -> Array:
    """`max(0, 1 − threshold / size)`, written over `size`."""
    np.maximum(size, threshold, out=size)
    np.divide(threshold, size, out=size)
    return np.subtract(1, size, out=size)


def _total(terms: Array) -> Array:
    """Sums over entries, in float64 because the gap is a small difference of two of them."""
    return terms.sum(0, dtype=np.float64)
