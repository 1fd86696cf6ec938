"""The iteration of `method` on a GPU: cuBLAS or cuSPARSE products between the kernels of `lasso.cu`.

The host waits once a round, to drop the signals that have stopped.
"""

import numpy as np

from cuss.device import Array, Kernel, namespace, to_host
from cuss.matrices.operator import adjoint, apply
from cuss.solvers.lasso import method
from cuss.solvers.lasso.method import BACKOFF, LEEWAY, Batch, Penalty, Stop
from cuss.solvers.lasso.system import System
from cuss.solvers.result import RUNNING, Result

_PRIMAL = Kernel("lasso", "lasso_primal")
_DUAL = Kernel("lasso", "lasso_dual")
_REVIEW = Kernel("lasso", "lasso_review")
_THREADS = 256

_State = dict[str, Array]
"""Arrays with a row for each running signal, by their names in the kernels."""


class Solver:
    def __init__(self, system: System, penalty: Penalty) -> None:
        self.xp = xp = namespace(system.bound)
        self.B, self.BH, self.bound = system.B, adjoint(system.B), system.bound
        self.m, self.n = len(system.bound), len(penalty.weight)
        self.strength: Array = system.strength
        self.constrained, self.relaxation, self.balance = (
            penalty.constrained,
            penalty.relaxation,
            penalty.balance,
        )
        self.weight = xp.asarray(penalty.weight)
        groups = penalty.groups
        self.group_count = len(groups.starts) - 1 if groups else self.n
        self.penalty = {
            "weight": self.weight,
            "members": xp.asarray(groups.members, dtype=np.int32) if groups else None,
            "starts": xp.asarray(groups.starts, dtype=np.int32) if groups else None,
            "groups": self.group_count,
            "n": self.n,
        }

    def __call__(self, batch: Batch, stop: Stop) -> Result:
        xp, count = self.xp, len(batch.b)
        x = xp.empty((count, self.n), batch.b.dtype)
        result = Result(x, xp.empty(count, np.int8), xp.empty(count, np.int32))
        if count == 0:
            return result
        state, index = self._start(batch, stop), xp.arange(count)
        iterations = due = anchored = 0
        while len(index):
            iterations += stop.round
            if retune := iterations >= due:
                due = int(BACKOFF * iterations)
            x, status = self._round(state, stop, retune, iterations, iterations - anchored)
            anchored = iterations if retune else anchored
            running = to_host(status) == RUNNING
            if running.all():
                continue
            done, kept = (xp.asarray(np.flatnonzero(mask)) for mask in (~running, running))
            rows, index = index[done], index[kept]
            result.x[rows], result.status[rows], result.iterations[rows] = x[done], status[done], iterations
            for name in state:
                state[name] = state[name][kept]
        return result

    def _start(self, batch: Batch, stop: Stop) -> _State:
        """`x = 0`, and for `θ` the measurements scaled to be about feasible."""
        theta = batch.b / self.bound if self.constrained else batch.b
        xp, pull = self.xp, apply(self.BH, theta)
        t = xp.maximum((abs(pull) / self.weight).max(1) / (batch.lam + batch.group_lam), 1)[:, None]
        tau, theta = method.FIRST_THRESHOLD * t if self.constrained else xp.sqrt(t), theta / t
        pull *= tau / t
        state = vars(batch) | {
            "v": pull,
            "q": tau * self.bound * theta,
            "tau": tau.reshape(-1),
            "x_old": xp.zeros_like(pull),
            "theta_old": theta,
        }
        if self.constrained:
            milestone = xp.full(len(t), stop.tol - stop.rounding, tau.dtype)
            state |= {"v_anchor": pull.copy(), "q_anchor": state["q"].copy(), "milestone": milestone}
            state["deadline"] = xp.zeros(len(t), np.int64)
        return state

    def _round(
        self, state: _State, stop: Stop, retune: bool, iterations: int, age: int
    ) -> tuple[Array, Array]:
        """Iterate until the anchors are `age` iterations old, and return the estimates and their status."""
        state = dict.fromkeys(("v_anchor", "q_anchor", "milestone", "deadline")) | state
        xp, (count, m), dtype = self.xp, state["b"].shape, state["b"].dtype
        x, theta, pull = xp.empty_like(state["v"]), xp.empty_like(state["q"]), None
        shared = {"count": count, "relaxation": self.relaxation, "tau": state["tau"]}
        primal = shared | self.penalty | {name: state[name] for name in ("v", "v_anchor", "lam", "group_lam")}
        dual = shared | {"q": state["q"], "b": state["b"], "bound": self.bound, "m": m}
        dual["q_anchor"] = state["q_anchor"]
        for step in range(age - stop.round, age):
            _PRIMAL[dtype](
                _blocks(count * self.group_count), _THREADS, x=x, pull=pull, back=1 / (step + 1), **primal
            )
            fit = apply(self.B, x)
            _DUAL[dtype](_blocks(count * m), _THREADS, theta=theta, fit=fit, back=1 / (step + 2), **dual)
            pull = apply(self.BH, theta)
        status = xp.empty(count, np.int8)
        iterate = {"x": x, "fit": fit, "theta": theta, "pull": pull, "bound": self.bound, "m": m}
        rules = {"tol": stop.tol, "rounding": stop.rounding, "iterations": iterations, "last": stop.last}
        rules |= {"back": 1 / (age + 1), "aim": stop.aim, "far": method.FAR}
        rules |= {"overtime": method.OVERTIME, "pace": method.PACE, "plateau": method.PLATEAU}
        rules |= {"sparse": method.SPARSE, "strength": self.strength}
        rules |= {"retune": retune, "balance": self.balance, "leeway": LEEWAY}
        warps = min(max(self.n, m) // 256 + 1, 16)
        _REVIEW[dtype](count, 32 * warps, status=status, **state, **iterate, **rules, **self.penalty)
        return x, status


def _blocks(threads: int) -> int:
    return -(-threads // _THREADS)
