"""Measurement matrices, and measuring with them."""

from cuss.matrices.bases import from_coefficients, in_basis, to_coefficients
from cuss.matrices.dense import gaussian
from cuss.matrices.measurement import measure

__all__ = ["from_coefficients", "gaussian", "in_basis", "measure", "to_coefficients"]
