"""Measurement matrices, and measuring with them."""

from collections.abc import Callable

from cuss.device import Array
from cuss.matrices.bases import from_coefficients, in_basis, to_coefficients
from cuss.matrices.dense import gaussian
from cuss.matrices.measurement import measure

MATRICES: dict[str, Callable[..., Array]] = {"gaussian": gaussian}
"""The kinds that sweep files can name. Each is given `seed`, and `n`, `dtype` and `device` if it asks."""

__all__ = ["MATRICES", "from_coefficients", "gaussian", "in_basis", "measure", "to_coefficients"]
