"""Measurement matrices, and measuring with them."""

from collections.abc import Callable

from cuss.device import Array
from cuss.matrices.bases import from_coefficients, in_basis, to_coefficients
from cuss.matrices.dense import gaussian
from cuss.matrices.measurement import measure
from cuss.matrices.protograph import Protograph, coupled, lifted, regular
from cuss.matrices.sparse import sbb

MATRICES: dict[str, Callable[..., Array]] = {
    "gaussian": gaussian,
    "regular": regular,
    "coupled": coupled,
    "lifted": lifted,
    "sbb": sbb,
}
"""The kinds that sweep files can name. Each is given `seed`, and `n`, `dtype` and `device` if it asks."""

__all__ = [
    "MATRICES",
    "Protograph",
    "coupled",
    "from_coefficients",
    "gaussian",
    "in_basis",
    "lifted",
    "measure",
    "regular",
    "sbb",
    "to_coefficients",
]
