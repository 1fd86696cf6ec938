"""The iteration of `method` in NumPy, on a window of signals in planes."""

from typing import NamedTuple

import numpy as np

from cuss.device import Array
from cuss.matrices.operator import Operator, adjoint
from cuss.solvers.lasso import method
from cuss.solvers.lasso.method import BACKOFF, LEEWAY, Batch, Penalty, Stop
from cuss.solvers.lasso.system import System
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
    # For basis pursuit alone:
    v_anchor: Array
    q_anchor: Array
    anchored: Array  # at which iteration
    milestone: Array  # the error that earns more time
    deadline: Array


class _Iterate(NamedTuple):
    x: Array
    fit: Array  # B x
    theta: Array
    pull: Array  # Bᴴ θ


class Solver:
    def __init__(self, system: System, penalty: Penalty) -> None:
        self.B = planar(system.B)
        self.constrained, self.relaxation, self.balance = (
            penalty.constrained,
            penalty.relaxation,
            penalty.balance,
        )
        self.BH = adjoint(self.B)
        self.bound = system.bound[:, None]
        self.metrics = 1 / self.bound, 1 if system.strength is None else system.strength[:, None]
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
            status = (self._pursuit_status if self.constrained else self._lasso_status)(state, iterate, stop)
            status[(status == RUNNING) & (state.iterations >= stop.last)] = Status.MAX_ITER
            done = np.flatnonzero(status != RUNNING)
            rows = state.index[done]
            result.x[rows] = from_planes(iterate.x.take(done, axis=-1))
            result.status[rows], result.iterations[rows] = status[done], state.iterations[done]
            running = status == RUNNING
            return (self._retune(state, iterate) if running.any() else state), running

        # Counting one plane widens the window for complex signals, which their larger products repay.
        drain(count, self.weight.nbytes, lambda rows: self._start(batch, rows, stop), advance)
        return result

    def _start(self, batch: Batch, rows: slice, stop: Stop) -> _State:
        """`x = 0`, and for `θ` the measurements scaled to be about feasible."""
        b, lam, group_lam = to_planes(batch.b[rows]), batch.lam[rows].copy(), batch.group_lam[rows].copy()
        theta = b / self.bound if self.constrained else b
        pull = _product(self.BH, theta)
        t = np.maximum((np.sqrt(abs2(pull)) / self.weight).max(0) / (lam + group_lam), 1)
        tau, theta = method.FIRST_THRESHOLD * t if self.constrained else np.sqrt(t), theta / t
        v, q = pull * (tau / t), tau * self.bound * theta
        index, (iterations, due, anchored) = np.arange(rows.start, rows.stop), np.zeros((3, len(t)), np.int64)
        anchors = (v.copy(), q.copy()) if self.constrained else (v[:0], q[:0])
        pursuit = *anchors, anchored, np.full(len(t), stop.tol - stop.rounding), np.zeros_like(due)
        return _State(index, b, lam, group_lam, v, q, tau, np.zeros_like(v), theta, iterations, due, *pursuit)

    def _round(self, state: _State, steps: int) -> _Iterate:
        v, q, tau = state.v, state.q, state.tau
        threshold = self.weight * (tau * state.lam)
        group_threshold = self.group_weight * (tau * state.group_lam) if self.groups else None
        load = tau * self.bound
        gain, push = 1 / (load if self.constrained else 1 + load), self.relaxation * tau
        x = np.empty_like(v)
        for remaining in reversed(range(steps)):
            kept = self._kept(v, threshold, group_threshold)
            fit = _product(self.B, np.multiply(v, kept, out=x))
            theta = q + state.b
            theta -= 2 * fit
            theta *= gain
            if remaining:
                # x is a multiple of v, so relaxing towards it is one product.
                kept *= self.relaxation
                kept += 1 - self.relaxation
                v *= kept
                v += _product(self.BH, push * theta)
                fit += load * theta
                fit -= q
                fit *= self.relaxation
                q += fit
                if self.constrained:
                    _pull_back(v, q, state, state.iterations + steps - remaining)
        return _Iterate(x, fit, theta, _product(self.BH, theta))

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

    def _duality(self, state: _State, iterate: _Iterate, stop: Stop) -> tuple[Array, Array, Array]:
        """`h(x)`, its part `h(x) − Re(xᴴ Bᴴθ) / t` of the gap, and `t`."""
        x, _, theta, pull = iterate
        slack = stop.rounding * np.sqrt(inner(theta, theta))
        size, excess = np.sqrt(abs2(x)), (np.sqrt(abs2(pull)) - slack) / self.weight - state.lam
        penalty = state.lam * _total(self.weight * size)
        if self.groups:
            penalty += state.group_lam * _total(self.group_weight * self._group_norms(size))
            excess = self._group_norms(np.maximum(excess, 0))
        t = np.maximum((excess.max(0) + state.lam) / (state.group_lam + state.lam), 1)
        return penalty, penalty - _total(np.einsum("pjs,pjs->js", x, pull)) / t, t

    def _lasso_status(self, state: _State, iterate: _Iterate, stop: Stop) -> Array:
        penalty, gap, t = self._duality(state, iterate, stop)
        residual = state.b - iterate.fit
        mismatch = residual - iterate.theta / t
        objective = inner(residual, residual) / 2 + penalty
        gap += inner(mismatch, mismatch) / 2
        status = np.full(len(t), RUNNING)
        status[np.maximum(gap, 0) <= (stop.tol - stop.rounding) * objective] = Status.CONVERGED
        status[~np.isfinite(gap + objective)] = Status.DIVERGED
        return status

    def _pursuit_status(self, state: _State, iterate: _Iterate, stop: Stop) -> Array:
        """It also grants overtime to the signals that have passed their milestone."""
        b, theta, pull, residual = state.b, iterate.theta, iterate.pull, state.b - iterate.fit
        penalty, gap, t = self._duality(state, iterate, stop)
        gap = abs(gap) + abs(inner(theta, residual)) / t
        shares = (inner(residual, metric * residual) / inner(b, metric * b) for metric in self.metrics)
        misfit = np.where(residual.any((0, 1)), np.sqrt(np.maximum(*shares)), 0)
        error = np.maximum(np.where(gap > 0, gap / penalty, 0), misfit)
        passed = error <= state.milestone
        state.milestone[passed] = error[passed] / method.PACE
        state.deadline[passed] = method.OVERTIME * state.iterations[passed]
        sparse = iterate.x.any(0).sum(0) < method.SPARSE * len(self.bound)
        deadline = state.deadline * np.where(sparse, method.PLATEAU, 1)
        overdue = state.iterations >= np.minimum(deadline, stop.last)
        status = np.full(len(t), RUNNING)
        status[inner(b, theta) > method.FAR * np.sqrt(inner(b, b) * inner(pull, pull))] = Status.STALLED
        status[error <= np.maximum(np.where(overdue, stop.tol, stop.aim) - stop.rounding, 0)] = (
            Status.CONVERGED
        )
        status[~np.isfinite(gap + misfit)] = Status.DIVERGED
        return status

    def _retune(self, state: _State, iterate: _Iterate) -> _State:
        x, fit, theta, pull = iterate
        due = state.iterations >= state.due
        whole = self._ratio(x, theta)
        recent = self._ratio(x - state.x_old, theta - state.theta_old)
        target = self.balance * np.clip(recent, whole / LEEWAY, whole * LEEWAY)
        tau = np.where(due & np.isfinite(target) & (target > 0), np.sqrt(state.tau * target), state.tau)
        v, q = x + tau * pull, fit + tau * self.bound * theta
        if self.constrained:
            for anchor, new in (state.v_anchor, v), (state.q_anchor, q), (state.anchored, state.iterations):
                np.copyto(anchor, new, where=due)
            v, q = np.where(due, v, 2 * v - state.v), np.where(due, q, 2 * q - state.q)
            _pull_back(v, q, state, state.iterations)
        return state._replace(
            v=v,
            q=q,
            tau=tau,
            x_old=np.where(due, x, state.x_old),
            theta_old=np.where(due, theta, state.theta_old),
            due=np.where(due, BACKOFF * state.iterations, state.due).astype(np.int64),
        )

    def _ratio(self, x: Array, theta: Array) -> Array:
        return np.sqrt(inner(x, x) / inner(theta, self.bound * theta))


def _product(matrix: Array | Operator, planes: Array) -> Array:
    """`multiply`, sparing a real operator the trip through complex numbers and its four transpositions."""
    if not isinstance(matrix, Operator) or matrix.dtype.kind == "c":
        return multiply(matrix, planes)
    images = [matrix.forward(plane.T).T for plane in planes]
    return np.array(images) if len(images) > 1 else np.ascontiguousarray(images[0])[None]


def _pull_back(v: Array, q: Array, state: _State, iterations: Array) -> None:
    """Halpern's step towards the anchors, in place."""
    share = (1 / (iterations - state.anchored + 1)).astype(v.dtype)
    for point, anchor in (v, state.v_anchor), (q, state.q_anchor):
        point -= anchor
        point *= 1 - share
        point += anchor


def _shrinkage(size: Array, threshold: Array) -> Array:
    """`max(0, 1 − threshold / size)`, written over `size`."""
    np.maximum(size, threshold, out=size)
    np.divide(threshold, size, out=size)
    return np.subtract(1, size, out=size)


def _total(terms: Array) -> Array:
    """Sums over entries, in float64 because the gap is a small difference of two of them."""
    return terms.sum(0, dtype=np.float64)
