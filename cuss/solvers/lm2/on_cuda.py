"""The rules of `method` in `kernels/lm2.cu`."""

import numpy as np

from cuss.device import Backend, Kernel, to_backend, to_host
from cuss.solvers.lm2.method import COARSEST, REACH, SIGMAS, Graph, Measurements, Rules, Values
from cuss.solvers.tanner import Tanner

_THREADS = 128
_LOOK_EVERY = 16


class Decoder:
    """A `method.Decode` for one graph, which stays on the device."""

    def __init__(self, graph: Graph, xp: Backend) -> None:
        self.xp, self.edges = xp, Tanner.of(graph.rows, graph.rows.dtype)
        lists = ("value", "check", "variable", "check_starts", "by_variable", "variable_starts")
        self.lists = {name: to_backend(getattr(self.edges, name), xp) for name in lists}

    def __call__(self, data: Measurements, values: Values, rules: Rules, max_iter: int) -> np.ndarray:
        xp, (m, n), count = self.xp, self.edges.shape, len(data.y)
        y, y_variance, unit = (to_backend(array, xp) for array in data)
        x, x_variance, known = (xp.array(array, order="C") for array in values)
        released = to_backend(values.known[:, self.edges.variable], xp)
        iterations = xp.zeros(count, np.int32)
        shared = {
            "x": x,
            "x_variance": x_variance,
            "residual": xp.empty_like(y),
            "variance": xp.empty_like(y_variance),
            "waiting": xp.empty((count, m), np.int32),
            "released": released,
            "subtracted": released.copy(),
            "check_due": xp.ones((count, m), np.int32),
            "variable_due": xp.zeros((count, n), np.int32),
            "m": m,
            "n": n,
            "count": count,
        }
        of_checks = shared | {name: self.lists[name] for name in ("value", "variable", "check_starts")}
        of_checks |= {"y": y, "y_variance": y_variance}
        of_variables = shared | self.lists | {"known": known, "unit": unit, "iterations": iterations}
        of_variables |= {"rules": int(rules), "sigmas": SIGMAS, "coarsest": COARSEST, "reach": REACH}
        checks, variables = Kernel("lm2", "lm2_checks")[y.dtype], Kernel("lm2", "lm2_variables")[y.dtype]
        for iteration in range(1, max_iter + 1):
            checks(-(-count * m // _THREADS), _THREADS, iteration=iteration, **of_checks)
            variables(-(-count * n // _THREADS), _THREADS, iteration=iteration, **of_variables)
            if iteration % _LOOK_EVERY == 0 and int(iterations.max()) < iteration:
                break
        for array, decoded in zip(values, (x, x_variance, known), strict=True):
            array[:] = to_host(decoded)
        return to_host(iterations)
