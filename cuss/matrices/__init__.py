"""Measurement matrices, and measuring with them."""

from cuss.matrices.dense import gaussian
from cuss.matrices.measurement import measure

__all__ = ["gaussian", "measure"]
