"""The iteration of `method` on a GPU: cuBLAS or cuSPARSE products between the kernels of `lasso.cu`.

The host waits once a round, to drop the signals that have stopped.
"""

import numpy as np

from cuss.device import Array, Kernel, namespace, to_host
from cuss.solvers.lasso.method import BACKOFF, BALANCE, LEEWAY, RELAXATION, Batch, Penalty, Stop
from cuss.solvers.lasso.system import Reflected, System, adjoint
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
        self.m, self.n = system.B.shape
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
        state, index = self._start(batch), xp.arange(count)
        iterations = due = 0
        while len(index):
            iterations += stop.round
            if retune := iterations >= due:
                due = int(BACKOFF * iterations)
            x, status = self._round(state, stop, retune, last=iterations >= stop.last)
            running = to_host(status) == RUNNING
            if running.all():
                continue
            done, kept = (xp.asarray(np.flatnonzero(mask)) for mask in (~running, running))
            rows, index = index[done], index[kept]
            result.x[rows], result.status[rows], result.iterations[rows] = x[done], status[done], iterations
            for name in state:
                state[name] = state[name][kept]
        return result

    def _start(self, batch: Batch) -> _State:
        """`x = 0`, and for `θ` the measurements scaled to be about feasible."""
        xp, pull = self.xp, self._multiply(self.BH, batch.b)
        t = xp.maximum((abs(pull) / self.weight).max(1) / (batch.lam + batch.group_lam), 1)[:, None]
        tau, theta = xp.sqrt(t), batch.b / t
        pull *= tau / t
        return vars(batch) | {
            "v": pull,
            "q": tau * self.bound * theta,
            "tau": tau.reshape(-1),
            "x_old": xp.zeros_like(pull),
            "theta_old": theta,
        }

    def _round(self, state: _State, stop: Stop, retune: bool, last: bool) -> tuple[Array, Array]:
        """Iterate, and return the estimates and their status."""
        xp, (count, m), dtype = self.xp, state["b"].shape, state["b"].dtype
        x, theta, pull = xp.empty_like(state["v"]), xp.empty_like(state["q"]), None
        shared = {"count": count, "relaxation": RELAXATION, "tau": state["tau"]}
        primal = shared | self.penalty | {name: state[name] for name in ("v", "lam", "group_lam")}
        dual = shared | {"q": state["q"], "b": state["b"], "bound": self.bound, "m": m}
        for _ in range(stop.round):
            _PRIMAL[dtype](_blocks(count * self.group_count), _THREADS, x=x, pull=pull, **primal)
            fit = self._multiply(self.B, x)
            _DUAL[dtype](_blocks(count * m), _THREADS, theta=theta, fit=fit, **dual)
            pull = self._multiply(self.BH, theta)
        status = xp.empty(count, np.int8)
        iterate = {"x": x, "fit": fit, "theta": theta, "pull": pull, "bound": self.bound, "m": m}
        rules = {"tol": stop.tol, "rounding": stop.rounding, "last": last}
        rules |= {"retune": retune, "balance": BALANCE, "leeway": LEEWAY}
        warps = min(max(self.n, m) // 256 + 1, 16)
        _REVIEW[dtype](count, 32 * warps, status=status, **state, **iterate, **rules, **self.penalty)
        return x, status

    def _multiply(self, matrix: Array, signals: Array) -> Array:
        """The product of `matrix` with each row of `signals`."""
        if isinstance(matrix, Reflected):
            return self.xp.ascontiguousarray((matrix @ signals.T).T)
        return signals @ matrix.T


def _blocks(threads: int) -> int:
    return -(-threads // _THREADS)
