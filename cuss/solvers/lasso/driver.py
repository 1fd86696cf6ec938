"""What `lasso` and `basis_pursuit` do with a checked problem: choose a route, and take the batch along it."""

import numpy as np

from cuss.device import Array
from cuss.solvers.lasso import working_set
from cuss.solvers.lasso.groups import Groups
from cuss.solvers.lasso.method import Stop
from cuss.solvers.lasso.stages import Stages
from cuss.solvers.problem import Problem, Progress
from cuss.solvers.result import Result


def solve(
    problem: Problem,
    lam: np.ndarray,
    group_lam: np.ndarray,
    stop: Stop,
    progress: Progress | None,
    groups: Groups | None = None,
    constrained: bool = False,
) -> Result:
    """`lam` and `group_lam` are `(signals,)`, on the host."""
    m, n = problem.A.shape

    def stages() -> Stages:
        name = "basis_pursuit" if constrained else "group lasso" if groups else "lasso"
        labels = groups and groups.label.tobytes()
        return problem.once(name, lambda: Stages(problem, groups, constrained), labels)

    shortcut = None if groups else working_set.shortcut(problem, constrained)
    if shortcut is None and (kernel := (ready := stages()).resident):

        def fill(y: np.ndarray, rows: slice, out: Result) -> None:
            kernel.fill(ready.balanced(y), lam[rows], group_lam[rows], stop, out, progress)

        return problem.fill(kernel.empty(len(problem.y)), fill, m * problem.dtype.itemsize + 2 * lam.itemsize)

    def piece(y: Array, rows: slice) -> Result:
        if shortcut is None:
            return stages().solve(y, lam[rows], group_lam[rows], stop)
        result, done = shortcut.solve(y, lam[rows], stop)
        if done < len(y):
            rest = stages().solve(y[done:], lam[rows][done:], group_lam[rows][done:], stop)
            result.x[done:], result.status[done:], result.iterations[done:] = (
                rest.x,
                rest.status,
                rest.iterations,
            )
        return result

    held = ((10 + 3 * constrained) * n + (14 + 3 * constrained) * m) * problem.dtype.itemsize
    return problem.run(piece, held + (working_set.BYTES_PER_SIGNAL if shortcut else 0), progress)
