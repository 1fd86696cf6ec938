"""Approximate message passing."""

from cuss.solvers.amp.solver import amp

__all__ = ["amp"]
