"""What all forms of AMP agree on: the model, and the numbers that each signal carries."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from cuss.device import Array, Backend, namespace, real_dtype
from cuss.priors.mixture import Mixture
from cuss.solvers.problem import Problem, Progress
from cuss.solvers.result import Result

Iterate = Callable[[Array, Array], Result]
"""From `b` and the first table of `Scalars` to the result."""

Plan = Callable[[Problem, np.ndarray | None, Progress | None], Result]
"""A solver that lacks only the signals, and their noise if that is given."""


class Iteration(NamedTuple):
    iterate: Iterate
    bytes_per_signal: int
    piece_sizes: range | None = None


@dataclass(frozen=True)
class Model:
    """`b = B x + noise`, in units where an entry of `x` has power near 1."""

    B: Array
    """Dense, sparse or an `Operator`."""
    gains: Array
    """The squared norm of each row of `B`."""
    orthogonal: bool
    """Whether the rows of `B` are."""
    least_squares_gain: float
    """The mean error of least squares at noise 1, which no posterior variance can exceed."""
    measurements: int
    """The rows of `A`, of which `B` may have dropped some."""
    columns: int
    """The columns of `B` that are not zero."""
    prior: Mixture
    """The prior, or where learning it starts."""
    learn_prior: bool
    learn_noise: bool
    textbook: bool
    tol: float
    resolution: float
    """A relative change of `x` below this is rounding."""
    max_iter: int
    period: int
    """The stopping rule is tested after every so many iterations."""

    @property
    def bytes_per_signal(self) -> int:
        """The most that AMP holds for a signal between its products."""
        return 6 * self.B.dtype.itemsize * (self.B.shape[1] + 2 * self.measurements + 16)

    def kernel_arguments(self) -> dict[str, Any]:
        """The arguments from which the kernels build their own `Model`."""
        xp, prior, (rows, n) = namespace(self.gains), self.prior, self.B.shape
        table = None
        if not self.learn_prior:
            table = xp.empty((2, len(prior.variances), n, 1), self.gains.dtype)
            table[0], table[1] = prior.log_weights, prior.variances
        as_they_are = {k: value for k, value in vars(self).items() if k not in ("B", "learn_prior")}
        return as_they_are | {
            "prior": table,
            "rows": rows,
            "n": n,
            "group_size": prior.group_size if prior.p_group < 1 else 0,
            "group_log_odds": prior.group_log_odds,
        }


def empty_result(xp: Backend, count: int, n: int, dtype: np.dtype) -> Result:
    real = real_dtype(dtype)
    x, variance, activity = (xp.empty((count, n), kind) for kind in (dtype, real, real))
    return Result(x, xp.empty(count, np.int8), xp.empty(count, np.int32), variance, activity)


def outputs(result: Result) -> dict[str, Array]:
    """The arrays of a result, by their names in the kernels."""
    return {
        "estimate": result.x,
        "status": result.status,
        "iterations": result.iterations,
        "variance": result.variance,
        "activity": result.activity,
    }


class Scalars(NamedTuple):
    """Rows `(signals,)` of the table of per-signal numbers, in the order of `State` in `kernels/state.cuh`.

    The log weights and then the variances of a learned prior follow as further rows.
    """

    noise: Array
    noise_floor: Array
    leftover: Array
    """The energy of `y` that `b` does not hold."""
    misfit_limit: Array
    """Above this `‖b - B x‖²`, the estimate has blown up."""
    t: Array
    """The mean posterior variance of an entry, damped."""
    v: Array
    """The variance of the noise that the denoiser sees."""
    stalls: Array
    """Counts the iterations that made no progress. It sets the damping."""
    least_t: Array
    least_change: Array
