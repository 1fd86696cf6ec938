"""Delimited text: `.csv`, `.tsv` and `.txt`."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np

from cuss.device import Array, checks
from cuss.io.guards import Refusal, dense, read_lines
from cuss.io.table import SEPARATOR, Row, counts_up, find_rows

_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}
_GROUPED = {
    ",": re.compile(r"[-+−]?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d*)?"),
    ".": re.compile(r"[-+−]?[1-9]\d{0,2}(?:\.\d{3})+(?:,\d*)?"),
}
"""For each mark, a number in which it could group thousands."""


def read_text(
    path: Path,
    delimiter: str | None = None,
    decimal: str | None = None,
    header: int | None = None,
    index: bool | None = None,
) -> np.ndarray:
    """A table as float64 or complex128. A single column is a vector."""
    if delimiter is not None:
        delimiter = _DELIMITER_NAMES.get(delimiter, delimiter)
        if not re.fullmatch(r'[^\w.+\-"\r\n]', delimiter):
            raise Refusal(f"delimiter is {delimiter!r}; it must be one mark such as ';', or 'tab' or 'space'")
    if decimal not in (None, ".", ","):
        raise Refusal(f"decimal is {decimal!r}; it must be '.' or ','")
    if header is not None:
        checks.integer("header", header, least=0)

    rows = find_rows(read_lines(path), delimiter, decimal, header, index)
    decimal = decimal or _find_decimal(rows)
    try:
        table = _parse([row.text for row in rows], decimal)
    except ValueError:
        raise Refusal(_first_fault(rows, decimal, first_column=2 if index else 1)) from None
    return table[:, 0] if table.shape[1] == 1 else table


def write_text(file: BinaryIO, table: Array, delimiter: str = ",") -> None:
    """Write a matrix with the fewest digits that read back exactly."""
    table = dense(table)
    if table.dtype.kind == "b":
        table = table.astype(np.uint8)
    if table.dtype.kind in "iu" and table.shape[1] == 2:  # 1,5 could be one number
        table = table.astype(np.float64)
    if _looks_numbered(table):
        file.write(b"+")  # no header or index starts with a sign
    spell = _spell_complex if table.dtype.kind == "c" else str
    for row in table:
        file.write(f"{delimiter.join(map(spell, row.tolist()))}\n".encode())


def _find_decimal(rows: list[Row]) -> str:
    if next(_cells_with(",", rows), None) is None:
        return "."
    for _, cell in _cells_with(",", rows):
        if "." in cell:  # 1,234.5 or 1.234,5
            return max(",.", key=cell.rfind)
    line, cell = next(_cells_with(",", rows))
    if point := next(_cells_with(".", rows), None):
        doubt = f"has a comma, while {point[1]!r} in line {point[0]} has a point"
    elif all(_GROUPED[","].fullmatch(cell) for _, cell in _cells_with(",", rows)):
        doubt = "may have a decimal comma or a comma between thousands"
    else:
        return ","
    raise Refusal(f"line {line}: {cell!r} {doubt}; give decimal=',' or decimal='.'")


def _cells_with(mark: str, rows: list[Row]) -> Iterator[tuple[int, str]]:
    return ((row.line, cell[:40]) for row in rows if mark in row.text for cell in row.cells if mark in cell)


def _parse(texts: Iterable[str], decimal: str) -> np.ndarray:
    lines = [_respelled(text, decimal) for text in texts]
    if not all(lines):
        raise ValueError("loadtxt would skip an empty row")
    dtype = complex if any("j" in line for line in lines) else float
    return np.loadtxt(lines, dtype, comments=None, delimiter=SEPARATOR, ndmin=2)


def _respelled(text: str, decimal: str) -> str:
    """A row's numbers as NumPy spells them."""
    thousands = "." if decimal == "," else ","
    if thousands in text:
        cells = text.split(SEPARATOR)
        if not all(_GROUPED[thousands].fullmatch(cell) for cell in cells if thousands in cell):
            raise ValueError("a mark that is neither decimal nor between thousands")
        text = text.replace(thousands, "")
    text = text.lower().replace(decimal, ".").replace("−", "-").replace("true", "1").replace("false", "0")
    text = text.replace("d", "e")  # Fortran's exponent
    return re.sub(r"i\b", "j", text) if "i" in text else text


def _is_readable(text: str, decimal: str) -> bool:
    try:
        _parse([text], decimal)
    except ValueError:
        return False
    return True


def _first_fault(rows: list[Row], decimal: str, first_column: int) -> str:
    row = next(row for row in rows if not _is_readable(row.text, decimal))
    cells = enumerate(row.cells, first_column)
    column, cell = next((column, cell) for column, cell in cells if not _is_readable(cell, decimal))
    fixes = []
    if not cell:
        fixes.append("delimiter='space' if runs of blanks separate the cells")
    elif re.search(r"\d[^\w.+-]+[-+]?\d", cell):
        fixes.append("delimiter=MARK and decimal=MARK if they were judged wrongly")
    if row is rows[0]:
        fixes.append(f"header={row.line} if the line is a heading")
    if column == 1 and row.width > 1:
        fixes.append("index=True if the column holds labels")
    cause = f"holds {cell[:40]!r}, which is not a number" if cell else "is empty"
    return ", or give ".join([f"line {row.line}, column {column} {cause}; correct it", *fixes])


def _looks_numbered(table: np.ndarray) -> bool:
    """Whether the first row could pass for a header, or the first column for an index."""
    edges = [edge for edge in (table[0], table[:, 0]) if len(edge) > 2 and min(table.shape) > 1]
    return any(counts_up(list(map(str, edge.tolist()))) for edge in edges)


def _spell_complex(value: complex) -> str:
    return f"{value.real}{value.imag:+}j"
