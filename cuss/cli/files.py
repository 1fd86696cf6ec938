"""Files on the command line: `FILE:NAME`, the flags for text, signals as rows or columns, and outputs."""

import math
import os
import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import click
import numpy as np

from cuss import io
from cuss.device import Array, checks, is_sparse
from cuss.matrices import Protograph
from cuss.matrices.operator import Operator, check_map

_TEXT_KEYWORDS = ("delimiter", "decimal", "header", "index")


@dataclass(frozen=True)
class Source:
    """An input file, and how to read it."""

    path: str
    name: str | None
    prefix: str
    """Of this file's flags: "matrix-" for --matrix-header."""
    text: dict[str, Any]

    @classmethod
    def parse(cls, argument: str, options: dict[str, Any], prefix: str = "") -> "Source":
        """Split `FILE:NAME`, and take the values of `text_options(prefix)` out of `options`."""
        path, _, name = argument.rpartition(":")
        named = os.path.splitext(path)[1].lower() in io.FORMATS and not os.path.exists(argument)
        text = {key: options.pop(prefix.replace("-", "_") + key) for key in _TEXT_KEYWORDS}
        return cls(path, name or None, prefix, text) if named else cls(argument, None, prefix, text)

    def __str__(self) -> str:
        return f"{self.path}:{self.name}" if self.name else self.path

    def load(self, fits: Callable[[tuple[int, ...]], bool], allow_operator: bool = False) -> Array:
        try:
            content = io.load(self.path, self.name, fits=fits, **self.text)
        except ValueError as error:
            raise ValueError(self._with_flags(str(error))) from None
        if isinstance(content, Operator) and not allow_operator:
            raise ValueError(f"{self} holds an operator; an array of numbers is needed here")
        return content

    def _with_flags(self, message: str) -> str:
        """Respell the keywords of `load` that a message suggests."""
        message = re.sub(r"\bname='(.*)'$", lambda match: f"{self.path}:{match[1]}", message)
        message = message.replace(" index=True", f" --{self.prefix}index")
        message = message.replace(" index=False", f" --no-{self.prefix}index")
        return re.sub(r" (delimiter|decimal|header)=", rf" --{self.prefix}\1 ", message)


def text_options(prefix: str = "", hidden: bool = False) -> Callable[[Any], Any]:
    """A decorator that adds the flags for reading one input as delimited text."""
    flags: dict[str, dict[str, Any]] = {
        "--{0}delimiter": {
            "metavar": "MARK",
            "help": "Between the cells of a text file: a mark, tab or space.",
        },
        "--{0}decimal": {"type": click.Choice([".", ","]), "help": "Its decimal mark."},
        "--{0}header": {"type": click.IntRange(0), "metavar": "N", "help": "Its lines above the numbers."},
        "--{0}index/--no-{0}index": {"default": None, "help": "Whether its first column holds labels."},
    }

    def decorate(command: Any) -> Any:
        for flag, settings in reversed(flags.items()):
            command = click.option(flag.format(prefix), hidden=hidden, **settings)(command)
        return command

    return decorate


def read_matrix(source: Source) -> Array:
    matrix = source.load(fits=lambda shape: len(shape) == 2 and min(shape) > 1, allow_operator=True)
    return check_map(str(source), matrix)


def read_signals(
    source: Source, m: int, layout: str | None, allow_nan: bool = False
) -> tuple[np.ndarray, str]:
    """Measurements as `(..., m)`, and whether the file holds them as "rows" or as "columns"."""
    y = source.load(fits=lambda shape: bool(_layouts(shape, m)))
    y = y.toarray() if is_sparse(y) else y
    possible = _layouts(y.shape, m)
    found = f"{source} has shape {y.shape} and the matrix has {m} rows"
    if not possible:
        raise ValueError(f"{found}; it must hold signals of {m} measurements, as rows or as columns")
    if layout and layout not in possible:
        raise ValueError(f"{found}, so its signals are {possible[0]}, not {layout} as --signals says")
    if not layout and len(possible) > 1 and y.size > m:
        raise ValueError(f"{found}; say which way its signals lie, with --signals rows or --signals columns")
    checks.finite(str(source), np.where(np.isnan(y), 0, y) if allow_nan else y)
    layout = layout or possible[-1]
    return (np.moveaxis(y, 0, -1) if layout == "columns" else y), layout


def read_trials(source: Source, m: int, layout: str | None) -> tuple[np.ndarray, str]:
    """Measurements as `(..., m, antennas)`, and whether trials come first ("rows") or last ("columns")."""
    y = source.load(fits=lambda shape: bool(_trial_layouts(shape, m)))
    y = y.toarray() if is_sparse(y) else y
    possible = _trial_layouts(y.shape, m)
    found = f"{source} has shape {y.shape} and the matrix has {m} rows"
    if not possible:
        raise ValueError(f"{found}; it must be {m} x antennas, with any trials on a first or a last axis")
    if layout and layout not in possible:
        raise ValueError(f"{found}, which --signals {layout} does not fit")
    if not layout and len(possible) > 1 and y.ndim == 3:
        raise ValueError(f"{found}; say whether trials come first or last, with --signals rows or columns")
    checks.finite(str(source), y)
    if y.ndim < 3:
        return y.reshape(m, -1), "rows"
    layout = layout or possible[0]
    return (np.moveaxis(y, -1, 0) if layout == "columns" else y), layout


def read_per_column(source: Source, n: int) -> np.ndarray:
    """A value for each of a matrix's `n` columns. The caller checks their number."""
    values = source.load(fits=lambda shape: math.prod(shape) == n)
    return np.squeeze(values.toarray() if is_sparse(values) else values)


def read_graphs(degrees: Sequence[int], chains: Sequence[int], base: Source | None) -> dict[str, Protograph]:
    """By name: the regular graph, a coupled one for each chain length, or the base matrix in a file."""
    if base and (degrees or chains):
        raise ValueError("--base gives the whole graph; it goes with neither DL and DR nor --chain")
    if base:
        counts = base.load(fits=lambda shape: len(shape) <= 2 and math.prod(shape) > 1)
        try:
            # A file of one line is one check.
            return {str(base): Protograph(counts.reshape(1, -1) if counts.ndim < 2 else counts)}
        except ValueError as error:
            raise ValueError(f"{base}: {error}") from None
    if len(degrees) != 2:
        raise ValueError("give the degrees DL and DR, as in 4 8, or --base FILE")
    dl, dr = degrees
    coupled = {f"({dl}, {dr}, {chain})": Protograph.coupled(dl, dr, chain) for chain in chains}
    return coupled or {f"({dl}, {dr})": Protograph.regular(dl, dr)}


def check_distinct(outputs: list[str | None], inputs: list[Source]) -> None:
    for output in filter(None, outputs):
        if any(os.path.realpath(output) == os.path.realpath(source.path) for source in inputs):
            raise ValueError(f"{output} is also an input; write the results to another file")


def check_shape(output: str | None, shape: tuple[int, ...]) -> None:
    if output:
        io.check_output(output, shape)
    elif len(shape) > 2:
        raise ValueError(f"the results have {len(shape)} axes and cannot be printed; give -o FILE.npy")


def write_signals(output: str | None, x: np.ndarray, layout: str) -> None:
    """Write signals `(..., n)` in the layout of their measurements, to a file or as CSV to stdout."""
    x = np.moveaxis(x, -1, 0) if layout == "columns" else x
    if output:
        io.save(output, x)
    else:
        io.write_text(sys.stdout.buffer, x.reshape(len(x), -1))
        sys.stdout.buffer.flush()


def write_trials(output: str | None, x: np.ndarray, layout: str) -> None:
    """Write results with their trials on the axis where `read_trials` found them."""
    write_signals(output, np.moveaxis(x, 0, -1) if layout == "columns" else x, "rows")


def _trial_layouts(shape: tuple[int, ...], m: int) -> list[str]:
    if not 1 <= len(shape) <= 3 or 0 in shape:
        return []
    lengths = {"rows": shape[len(shape) // 3], "columns": shape[0]}
    return [layout for layout, length in lengths.items() if length == m]


def _layouts(shape: tuple[int, ...], m: int) -> list[str]:
    if not shape or 0 in shape:
        return []
    return [layout for layout, length in (("rows", shape[-1]), ("columns", shape[0])) if length == m]
