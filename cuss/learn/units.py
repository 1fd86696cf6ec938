"""The change from the user's units to the decoder's."""

import math
from dataclasses import dataclass

from cuss.device import checks


@dataclass(frozen=True)
class Units:
    signal_var: float
    """The mean power of an active entry."""
    noise_var: float
    scale: float
    """The decoder sees `y / scale`."""

    def __post_init__(self) -> None:
        checks.real("the power of the signals", self.signal_var, 1e-200, 1e200)
        checks.real("noise_var", self.noise_var)
        checks.real("the size of the measurements", self.scale, 1e-100, 1e100)

    @property
    def matrix_factor(self) -> float:
        return math.sqrt(self.signal_var) / self.scale

    @property
    def noise(self) -> float:
        """The noise variance that the decoder sees."""
        return self.noise_var / self.scale**2
