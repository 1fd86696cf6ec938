"""The layout of a `.mat` file from v5 to v7.

SciPy's compiled reader trusts the types and counts in a file, and crashes on wrong ones. So it gets only
variables whose elements have been checked here. The numbers themselves are left to it.
"""

import math
import struct
import zlib
from collections.abc import Iterator
from typing import NamedTuple

_HEADER_BYTES = 128
_MATRIX, _COMPRESSED = 14, 15
_DATA = {1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16, 17, 18}
_CELL, _STRUCT, _OBJECT, _CHAR, _SPARSE, _FUNCTION, _OPAQUE = 1, 2, 3, 4, 5, 16, 17
_COMPLEX_FLAG = 0x800


class _Element(NamedTuple):
    kind: int
    body: memoryview


def checked_variables(content: bytes) -> Iterator[bytes]:
    """Each variable as an uncompressed file of its own."""
    header = content[:_HEADER_BYTES]
    order = "<" if header.endswith(b"IM") else ">"
    for kind, body in _elements(memoryview(content)[_HEADER_BYTES:], order):
        if kind == _COMPRESSED:
            kind, body = next(_elements(memoryview(zlib.decompress(body)), order))
        _check_matrix(_Element(kind, body), order)
        yield b"".join([header, struct.pack(f"{order}II", kind, len(body)), body])


def _elements(data: memoryview, order: str) -> Iterator[_Element]:
    while data:
        kind, size = struct.unpack_from(f"{order}II", data)
        start, end = 8, 8 + size + (0 if kind == _COMPRESSED else -size % 8)
        if kind >> 16:  # up to 4 bytes share the 8 with their tag
            kind, size, start, end = kind & 0xFFFF, kind >> 16, 4, 8
        if start + size > min(end, len(data)):
            raise ValueError(f"an element claims {size:,} bytes, and fewer follow")
        yield _Element(kind, data[start : start + size])
        data = data[end:]


def _check_matrix(matrix: _Element, order: str) -> None:
    if matrix.kind != _MATRIX:
        raise ValueError("a variable is not an array")
    if not matrix.body:
        return
    parts = list(_elements(matrix.body, order))
    plain, nested = _counts(parts, order, len(matrix.body))
    if len(parts) != plain + nested or any(part.kind not in _DATA for part in parts[:plain]):
        raise ValueError("an array's elements do not match its class")
    for part in parts[plain:]:
        _check_matrix(part, order)


def _counts(parts: list[_Element], order: str, size: int) -> tuple[int, int]:
    """How many plain elements an array of this class has, and how many arrays follow them."""
    flags, _ = struct.unpack(f"{order}II", parts[0].body)
    array_class, is_complex = flags & 0xFF, bool(flags & _COMPLEX_FLAG)
    if array_class in (_FUNCTION, _OPAQUE):
        return (3 if array_class == _FUNCTION else 4), 1
    shape = struct.unpack(f"{order}{len(parts[1].body) // 4}i", parts[1].body)
    count = math.prod(shape)
    if len(shape) < 2 or min(shape) < 0 or (array_class != _SPARSE and count > size):
        raise ValueError(f"an array of {size:,} bytes claims the shape {shape}")
    if array_class == _CELL:
        return 3, count
    if array_class in (_STRUCT, _OBJECT):
        plain = 5 if array_class == _STRUCT else 6
        (name_length,) = struct.unpack(f"{order}i", parts[plain - 2].body)
        if name_length < 1:
            raise ValueError("a struct's names have no length")
        return plain, count * (len(parts[plain - 1].body) // name_length)
    if array_class == _CHAR:
        return 4, 0
    return (6 if array_class == _SPARSE else 4) + is_complex, 0
