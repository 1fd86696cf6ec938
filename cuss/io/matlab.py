"""MATLAB's `.mat`: SciPy reads up to v7, and pymatreader reads v7.3, which is HDF5."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from cuss.device import Array, is_sparse
from cuss.io.guards import Refusal, checked_csr, parsing

_INTEGERS = {f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}
_NUMBERS = {"double", "single", "logical", "sparse", *_INTEGERS}
_BEST_COMPRESSION = 1032  # of deflate


def read_mat(path: Path) -> dict[str, Array | None]:
    """The variables of a file, with None for those that are not numbers. A struct gives `name.field`."""
    from scipy.io import loadmat, matlab

    with parsing("a MATLAB file from v4 to v7.3 (in Octave, use save -v7)"), path.open("rb") as file:
        is_hdf5 = matlab.matfile_version(file)[0] == 2
        variables = _read_hdf5(path) if is_hdf5 else loadmat(file)
        # MATLAB's own names start with a letter, and SciPy files its objects under "None".
        named = {name: value for name, value in variables.items() if name[:1].isalpha() and name != "None"}
        return dict(_flatten(named))


def write_mat(file: BinaryIO, array: Array) -> None:
    from scipy.io import matlab, savemat

    try:
        savemat(file, {"x": array}, oned_as="column")
    except (matlab.MatWriteError, OverflowError):
        raise Refusal("a .mat file cannot hold an array this large; use .npy") from None


def _read_hdf5(path: Path) -> dict[str, Any]:
    import pymatreader

    variables: dict[str, Any] = {}
    for name, shape, kind in pymatreader.whosmat(path):
        if kind != "sparse" and math.prod(shape) > _BEST_COMPRESSION * path.stat().st_size:
            raise Refusal(f"claims the shape {shape} for {name}, which a file of its size cannot hold")
        value: Any = None
        if kind in _NUMBERS or kind == "struct":
            value = pymatreader.read_mat(path, variable_names=[name])[name]
        if kind in _NUMBERS and kind != "sparse":
            value = np.reshape(value, shape)  # pymatreader drops axes of length 1
        variables[name] = value
    return variables


def _flatten(variables: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Array | None]]:
    for name, value in variables.items():
        if isinstance(value, np.ndarray) and value.dtype.names and value.size == 1:
            value = dict(zip(value.dtype.names, value.item(), strict=True))
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{name}.")
        else:
            yield prefix + name, _numbers(value)


def _numbers(value: Any) -> Array | None:
    if is_sparse(value):
        return checked_csr(value)
    if isinstance(value, np.ndarray | int | float | complex):
        array = np.asarray(value)
        if array.dtype.kind in "biufc":
            return array.astype(array.dtype.newbyteorder("="), copy=False)
    return None
