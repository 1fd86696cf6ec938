"""`load` and `save`: a reader and a writer for each extension, and the choice of a variable."""

import contextlib
import functools
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from cuss.device import Array, checks, to_host
from cuss.io.alist import read_alist, write_alist
from cuss.io.atomic import PathLike, check_writable, extension, replacing
from cuss.io.guards import Refusal, one_line
from cuss.io.market import read_mtx, write_mtx
from cuss.io.matlab import read_mat, write_mat
from cuss.io.npy import read_npy, read_npz, write_npy, write_npz
from cuss.io.operators import holds_operator, read_operator, write_operator
from cuss.io.text import read_text, write_text
from cuss.matrices.blocks import BlockOperator
from cuss.matrices.prepared import unprepared

_MOST_LISTED = 12


class Format(NamedTuple):
    read: Callable[..., Any]
    """Gives an array, or a dict of them if the format has named variables."""
    write: Callable[[BinaryIO, Array], None]
    only_matrices: bool = True


FORMATS = {
    ".npy": Format(read_npy, write_npy, only_matrices=False),
    ".npz": Format(read_npz, write_npz, only_matrices=False),
    ".mat": Format(read_mat, write_mat, only_matrices=False),
    ".csv": Format(read_text, write_text),
    ".tsv": Format(read_text, functools.partial(write_text, delimiter="\t")),
    ".txt": Format(read_text, functools.partial(write_text, delimiter=" ")),
    ".mtx": Format(read_mtx, write_mtx),
    ".alist": Format(read_alist, write_alist),
}


def load(
    path: PathLike,
    name: str | None = None,
    *,
    fits: Callable[[tuple[int, ...]], bool] | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    header: int | None = None,
    index: bool | None = None,
) -> Array:
    """Read a NumPy array, or a SciPy CSR array if the file is sparse, or an operator that `save` wrote.

    `name` picks a variable of a `.mat` or `.npz` file, or a struct's field as "data.A". Without it the
    file must hold one array beside any scalars and strings, or one whose shape `fits` accepts.

    The other keywords are for `.csv`, `.tsv` and `.txt`, and are needed only where a message asks for one:

    - `delimiter`: the mark between cells, or "tab" or "space".
    - `decimal`: "." or ",". The other mark may then stand between thousands.
    - `header`: the number of lines above the numbers.
    - `index`: whether the first column holds labels, to be dropped.

    A file that is missing, damaged or ambiguous raises `ValueError`, with the place and the cause.
    """
    file = Path(path)
    with _naming(path):
        if not file.is_file():
            raise Refusal("is a folder or a device, not a file" if file.exists() else "no such file")
        read = FORMATS[extension(path, FORMATS)].read
        with file.open("rb") as stream:
            if not stream.read(1):
                raise Refusal("is empty")
        if read is not read_text and (header or index):
            raise Refusal("is not a text table, so it has no header or index to drop")
        if read is read_npz and name is None and holds_operator(file):
            return read_operator(file)
        content = read(file, delimiter, decimal, header, index) if read is read_text else read(file)
        if isinstance(content, dict):
            return _only_array(content, fits) if name is None else _named(content, name)
        if name is not None:
            raise Refusal(f"holds one array and no variables, so leave out the name {name!r}")
        return content


def save(path: PathLike, array: Array) -> None:
    """Write a NumPy, CuPy, torch or sparse array in the format of the extension, with every digit.

    In `.mat` and `.npz` the variable is called `x`. Where a format has no vectors, a vector becomes a
    column. If writing fails, an existing file stays as it was. An operator goes into an `.npz`.
    """
    if isinstance(array := unprepared(array), BlockOperator):
        extension(path, [".npz"])
        with replacing(path) as file:
            return write_operator(file, array)
    array = to_host(checks.numeric("array", array))
    form = check_output(path, array.shape)
    if form.only_matrices and array.ndim < 2:
        array = array.reshape(-1, 1)
    with _naming(path), replacing(path) as file:
        return form.write(file, array)


def check_output(path: PathLike, shape: tuple[int, ...] = ()) -> Format:
    """Refuse a path to which `save` could not write an array of this shape."""
    suffix = extension(path, FORMATS)
    if FORMATS[suffix].only_matrices and (len(shape) > 2 or 0 in shape):
        raise ValueError(f"{path}: {suffix} cannot hold the shape {shape}; use .npy, .npz or .mat")
    check_writable(path)
    return FORMATS[suffix]


@contextlib.contextmanager
def _naming(path: PathLike) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        raise ValueError(one_line(f"{path}: {refusal}")) from refusal.__cause__
    except OSError as error:
        raise ValueError(f"{path}: cannot be read ({error.strerror or error})") from error


def _named(variables: dict[str, Array | None], name: str) -> Array:
    if variables.get(name) is None:
        cause = f"{name!r} is not an array of numbers" if name in variables else f"has no array {name!r}"
        raise Refusal(f"{cause}; it holds {_listing(variables)}")
    return variables[name]


def _only_array(variables: dict[str, Array | None], fits: Callable[[tuple[int, ...]], bool] | None) -> Array:
    arrays = {name: array for name, array in variables.items() if array is not None}
    if not arrays:
        raise Refusal("holds no array of numbers (text, cells, tables and objects are not read)")
    if fits and len(arrays) > 1:
        arrays = {name: array for name, array in arrays.items() if fits(array.shape)}
        if not arrays:
            raise Refusal(f"holds no array of a shape that fits, only {_listing(variables)}")
    # Scalars and the fields of structs are mostly settings, and give way to plain arrays.
    arrays = {name: array for name, array in arrays.items() if math.prod(array.shape) > 1} or arrays
    arrays = {name: array for name, array in arrays.items() if "." not in name} or arrays
    first, *others = arrays
    if others:
        raise Refusal(f"holds {_listing(arrays)}; pick one, as in name={first!r}")
    return arrays[first]


def _listing(variables: dict[str, Array | None]) -> str:
    arrays = [f"{name} {array.shape}" for name, array in variables.items() if array is not None]
    more = f" and {len(arrays) - _MOST_LISTED} more" if len(arrays) > _MOST_LISTED else ""
    return ", ".join(arrays[:_MOST_LISTED]) + more or "no arrays"
