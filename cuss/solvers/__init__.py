"""Recovery algorithms. Each takes `(A, y, ...)` and returns a `Result`."""

from collections.abc import Callable

from cuss.solvers.amp import amp
from cuss.solvers.lasso import lasso
from cuss.solvers.result import Result, Status

SOLVERS: dict[str, Callable[..., Result]] = {"amp": amp, "lasso": lasso}
"""The solvers that the command line and sweep files can name."""

__all__ = ["SOLVERS", "Result", "Status", "amp", "lasso"]
