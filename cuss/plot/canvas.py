"""Making, styling and saving figures, without pyplot and its global state."""

from __future__ import annotations

from typing import TYPE_CHECKING

from cuss.io.atomic import PathLike, check_writable, extension, replacing

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

FORMATS = (".png", ".pdf", ".svg")
BLUE, ORANGE, GREY, RED = "#0072b2", "#e69f00", "#b8bec6", "#c0392b"
PALETTE = (
    BLUE,
    ORANGE,
    "#009e73",
    "#d55e00",
    "#cc79a7",
    "#56b4e9",
    "#000000",
    "#8c6d31",
    "#7f7f7f",
    "#6a3d9a",
)


def new_figure(title: str, width: float, height: float) -> Figure:
    """An empty figure, with its size in inches."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(width, height), dpi=130, layout="constrained")
    if title:
        figure.suptitle(literal(title), fontweight="bold")
    return figure


def literal(text: str) -> str:
    """A user's text such that matplotlib draws it as it is."""
    # The bytes of a file name that is not UTF-8 cannot be drawn. A legend drops labels that start with _.
    text = text.encode(errors="replace").decode().replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text


def style(axes: Axes, title: str, colour: str = "black") -> None:
    axes.set_title(literal(title), loc="left", fontsize=10, color=colour)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", color="#eceef1")
    axes.set_axisbelow(True)
    axes.tick_params(labelsize=9)


def check_output(path: PathLike) -> None:
    """Refuse a path to which `save` could not write."""
    extension(path, FORMATS)
    check_writable(path)


def save(path: PathLike, figure: Figure) -> None:
    """Write a `.png`, `.pdf` or `.svg`. If that fails, an existing file stays as it was."""
    suffix = extension(path, FORMATS)
    with replacing(path) as file:
        figure.savefig(file, format=suffix.removeprefix("."))
