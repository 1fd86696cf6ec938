"""Expectation propagation."""

from cuss.solvers.ep.solver import ep

__all__ = ["ep"]
