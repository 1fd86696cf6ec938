"""Verification decoding of exactly sparse signals."""

from cuss.solvers.lm2.solver import lm2

__all__ = ["lm2"]
