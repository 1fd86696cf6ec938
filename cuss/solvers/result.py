"""What every solver returns."""

from dataclasses import dataclass
from enum import IntEnum

from cuss.device import Array

RUNNING = -1
"""The status of a signal inside a solver, before it stops."""


class Status(IntEnum):
    """Why the work on a signal stopped."""

    CONVERGED = 0
    MAX_ITER = 1
    """The iteration limit came first. `x` is the last estimate."""
    DIVERGED = 2
    """The estimate blew up. `x` is not to be used."""
    STALLED = 3
    """The method can get no further, and has not met its stopping rule."""


@dataclass(frozen=True, eq=False)
class Result:
    """A solver's answer for measurements `y` of shape `(..., m)`, in arrays of the type and place of `y`.

    A field that the method cannot give is None.
    """

    x: Array
    """`(..., n)`: the estimate."""
    status: Array
    """`(...)`: a `Status` for each signal, as int8."""
    iterations: Array
    """`(...)`: the iterations that each signal took."""
    variance: Array | None = None
    """`(..., n)`: the expected squared error of each entry."""
    activity: Array | None = None
    """`(..., n)`: the probability that an entry is not zero."""
    verified: Array | None = None
    """`(..., n)`: whether an entry is known for certain."""
    noise_var: Array | None = None
    """`(...)`: the noise variance that was given or learned."""

    @property
    def converged(self) -> Array:
        """`(...)`: whether each signal met the stopping rule."""
        return self.status == Status.CONVERGED.value
