"""Belief propagation on a sparse matrix, with densities or Gaussians as messages."""

from cuss.solvers.csbp.solver import csbp

__all__ = ["csbp"]
