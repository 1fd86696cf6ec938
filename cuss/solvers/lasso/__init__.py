"""LASSO, Group LASSO and Sparse Group LASSO."""

from cuss.solvers.lasso.solver import lasso

__all__ = ["lasso"]
