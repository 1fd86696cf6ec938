"""Detectors for several antennas, which all see the same devices active: `y` is `(..., m, antennas)`."""

from cuss.solvers.antennas.amp import amp_mmv
from cuss.solvers.antennas.covariance import covariance_detect

__all__ = ["amp_mmv", "covariance_detect"]
