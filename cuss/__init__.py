"""Compressed sensing on the GPU, and with NumPy where there is none."""

from cuss import matrices, metrics, priors
from cuss.io import load, save
from cuss.matrices import measure
from cuss.solvers import Result, Status, amp, lasso

__version__ = "0.1.0"

__all__ = ["Result", "Status", "amp", "lasso", "load", "matrices", "measure", "metrics", "priors", "save"]
