"""Recovery algorithms. Each takes `(A, y, ...)` and returns a `Result`."""

from collections.abc import Callable

from cuss.solvers.amp import amp
from cuss.solvers.antennas import amp_mmv, covariance_detect
from cuss.solvers.csbp import csbp
from cuss.solvers.ep import ep
from cuss.solvers.lasso import basis_pursuit, lasso
from cuss.solvers.lm2 import lm2
from cuss.solvers.mmse import mmse_on_support
from cuss.solvers.result import Result, Status

SOLVERS: dict[str, Callable[..., Result]] = {
    solver.__name__: solver
    for solver in (amp, ep, lasso, basis_pursuit, csbp, lm2, amp_mmv, covariance_detect)
}
"""The solvers that the command line and sweep files can name."""

__all__ = [
    "SOLVERS",
    "Result",
    "Status",
    "amp",
    "amp_mmv",
    "basis_pursuit",
    "covariance_detect",
    "csbp",
    "ep",
    "lasso",
    "lm2",
    "mmse_on_support",
]
