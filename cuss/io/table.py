"""Finding the numbers in delimited text: past comments, titles and headers, and between separators."""

import csv
import itertools
import re
from collections.abc import Iterable
from typing import NamedTuple

from cuss.io.guards import Refusal

Line = tuple[int, str]

SEPARATOR = "\f"
"""Stands between the cells of a `Row`. It ends a line for `str.splitlines`, so no cell can hold it."""

_MISSING = r"#(?:N/A|DIV/0!|[A-Z]+[!?]|#+(?=[,;\t]|$)(?![#\s]*$))"
_COMMENT = re.compile(rf'^\s*(?:%|//).*|(?:^"?|\s)(?!{_MISSING})#.*')
_BLANK = re.compile(r"[\s,;]*")
_ONLY_NUMBERS = re.compile(r'(?=.*\d)(?:[\d\s.,;"()+\-−edij]|nan|inf)+', re.IGNORECASE)
_LIKE_A_VALUE = re.compile(rf"\W*\d|{_MISSING}|(?i:[-+]?inf|nan?|n/a|null|none|true|false|[-?])$")
_ENDS_IN_DECIMALS = re.compile(r"\d[.,]\d+$")
_WORD = re.compile(r"(?!nan|inf)\b[^\W\d]{2}", re.IGNORECASE)
_INTEGER = re.compile(r"[-+]?\d+")
_UNSIGNED = re.compile(r"\d+(?:[.,]\d*)?(?:[eE]\+?\d+)?")
_COMMA_COMPLEX = re.compile(r"\d[-+]\d+,\d+(?:[eE][-+]?\d+)?[ij]")
_COMMA_NUMBER = r"[-+−]?(?:0|[1-9]\d*)(?:,\d+)?(?:[eE][-+]?\d+)?"
_COMMA_NUMBERS = re.compile(rf"\s*{_COMMA_NUMBER}(?: +{_COMMA_NUMBER})*\s*")


class Row(NamedTuple):
    """A line's cells, kept as one string because a list of them takes four times the memory."""

    line: int
    text: str

    @property
    def cells(self) -> list[str]:
        return self.text.split(SEPARATOR)

    @property
    def width(self) -> int:
        return self.text.count(SEPARATOR) + 1


def find_rows(
    lines: list[Line], delimiter: str | None, decimal: str | None, header: int | None, index: bool | None
) -> list[Row]:
    """The rows of numbers, all of one width. The arguments are those of `load`."""
    lines = [(number, _uncommented(line)) for number, line in lines if number > (header or 0)]
    lines = [(number, line) for number, line in lines if not _BLANK.fullmatch(line)]
    delimiter = delimiter or _find_delimiter(lines, decimal)
    rows = [_split(number, line, delimiter) for number, line in lines]
    start = _count_headings(rows) if header is None else 0
    names, rows = rows[start - 1] if start else None, rows[start:]
    if not rows:
        raise Refusal("holds no numbers")
    if header is None:
        _refuse_numbered_header(rows)
    _refuse_ragged(rows)
    if names and names.width > rows[0].width and lines[start][1].rstrip(" ").endswith(delimiter):
        raise Refusal(
            f"line {rows[0].line}, column {rows[0].width + 1} is empty, though line {names.line} names it; "
            f"correct it, or give header={names.line} to leave the column out"
        )
    if index is None:
        _refuse_index_column(rows, unnamed=names is not None and names.width == rows[0].width - 1)
    return [Row(row.line, row.text.partition(SEPARATOR)[2]) for row in rows] if index else rows


def counts_up(cells: list[str]) -> bool:
    """Whether the cells read 0, 1, 2, ... or 1, 2, 3, ..., in any spelling without a sign."""
    return any(all(_unsigned(cell) == i for i, cell in enumerate(cells, start)) for start in (0, 1))


def _unsigned(cell: str) -> float | None:
    return float(cell.replace(",", ".")) if _UNSIGNED.fullmatch(cell) else None


def _uncommented(line: str) -> str:
    return _COMMENT.sub("", line) if any(mark in line for mark in "#%/") else line


def _find_delimiter(lines: list[Line], decimal: str | None) -> str:
    start = next((i for i, (_, line) in enumerate(lines) if _ONLY_NUMBERS.fullmatch(line)), len(lines) - 1)
    headings, numbers = lines[:start], lines[start:]
    held = (mark for mark in ";\t," if mark != decimal and any(mark in line.strip() for _, line in numbers))
    delimiter = next(held, " ")
    if delimiter == "," and not decimal and _COMMA_COMPLEX.search(numbers[0][1]):
        return " "
    if delimiter != "," or decimal or not all(_COMMA_NUMBERS.fullmatch(line) for _, line in numbers):
        return delimiter
    # Every comma stands between two runs of digits, so it may as well be a decimal mark.
    if any(" " in line.strip() or re.search(r",0\d", line) for _, line in numbers):
        return " "
    if headings and re.fullmatch(r"[^,]*,[^, ][^,]*", headings[-1][1]):
        return ","
    number, line = next((number, line) for number, line in numbers if "," in line)
    raise Refusal(
        f"line {number}: {line.strip()!r} may be one number or two; give decimal=',' or delimiter=','"
    )


def _split(number: int, line: str, delimiter: str) -> Row:
    if "i" in line or "j" in line:
        line = re.sub(r"(?<=[\d.]) +([-+]) +(?=[\d.,]+(?:[eE][-+]?\d+)?[ij])", r"\1", line)  # 1 + 2i
    cells = line.split(None if delimiter == " " else delimiter)
    if delimiter == " " and not line.isascii():  # a no-break space may stand between thousands
        cells = re.split("[ \t]+", line.strip())
    if '"' in line:
        try:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        except csv.Error:
            raise Refusal(f"line {number}: a quotation mark is not closed") from None
    return Row(number, SEPARATOR.join(map(str.strip, cells)).rstrip(SEPARATOR))


def _count_headings(rows: list[Row]) -> int:
    """How many rows at the top are titles or column names.

    A row that may be faulty data is not one, unless it is a note such as "rate, 360" above a sure heading.
    """
    headings = 0
    for count, row in enumerate(rows, 1):
        values = [bool(_LIKE_A_VALUE.match(cell)) for cell in row.cells if cell]
        worded = bool(_WORD.search(row.text))
        is_title = worded and row.width != rows[-1].width and (len(values) == 1 or values[:1] == [False])
        if rows[-1].width == 1 and _ENDS_IN_DECIMALS.search(row.text) and worded:
            continue
        if values and (is_title or not any(values)):
            headings = count
        elif not worded or row.width > 2:
            break
    return headings


def _refuse_numbered_header(rows: list[Row]) -> None:
    first = rows[0]
    names = first.text.lstrip(SEPARATOR).split(SEPARATOR)
    if len(rows) == 1 or not counts_up(names):
        return
    if len(names) < first.width:
        raise Refusal(
            f"line {first.line} starts with an empty cell and numbers the columns, as pandas does above "
            f"an index column; give header={first.line} index=True"
        )
    if _are_labels(names, (cell for row in rows[1:] for cell in row.cells)):
        raise Refusal(
            f"line {first.line} reads {_opening(names)}, which may be a header; "
            f"give header={first.line} if it is, or header={first.line - 1} if it is data"
        )


def _refuse_index_column(rows: list[Row], unnamed: bool) -> None:
    """`unnamed`: the header is one name short, as R writes it above row numbers."""
    if len(rows) == 1 or rows[0].width == 1:
        return
    column = [row.text.partition(SEPARATOR)[0] for row in rows]
    others = (cell for row in rows for cell in row.cells[1:])
    if counts_up(column) and (unnamed or _are_labels(column, others)):
        raise Refusal(
            f"column 1 reads {_opening(column)} from line {rows[0].line} on, which may be an index; "
            "give index=True if it is, or index=False if it is data"
        )


def _are_labels(run: list[str], others: Iterable[str]) -> bool:
    """A short run is chance in a table of whole numbers, such as a small matrix typed by hand."""
    from_zero = _unsigned(run[0]) == 0
    if len(run) >= (3 if from_zero else 8):
        return True
    if not all(map(_INTEGER.fullmatch, run)):
        return False
    whole = map(_INTEGER.fullmatch, others)
    return not all(whole) if len(run) >= 3 else from_zero and not any(whole)


def _refuse_ragged(rows: list[Row]) -> None:
    for above, row in itertools.pairwise(rows):
        if row.width != above.width:
            short, full = sorted((above, row), key=lambda each: each.width)
            heading = f", or header={above.line} to skip line {above.line}" if above is rows[0] else ""
            raise Refusal(
                f"line {short.line} ends before column {short.width + 1} (an empty or missing cell), while "
                f"line {full.line} has {full.width} columns; correct it, or give delimiter=MARK{heading}"
            )


def _opening(run: list[str]) -> str:
    return ", ".join(run[:3]) + (", ..." if len(run) > 3 else "")
