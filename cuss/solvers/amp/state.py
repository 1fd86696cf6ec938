"""What the NumPy and CUDA forms of AMP agree on: the model, and the numbers that each signal carries."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from cuss.device import Array
from cuss.matrices.operator import Operator
from cuss.priors.mixture import Mixture
from cuss.solvers.result import Result

Iteration = tuple[Callable[[Array, Array], Result], int]
"""A function from `b` and the first table of `Scalars` to the result, and the bytes it holds for a signal."""


@dataclass(frozen=True)
class Model:
    """`b = B x + noise`, in units where an entry of `x` has power near 1."""

    B: Array | Operator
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


class Scalars(NamedTuple):
    """Rows `(signals,)` of the table of per-signal numbers, in the order of `State` in `kernels/amp.cuh`.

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
