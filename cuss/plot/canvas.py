"""Making, styling and saving figures, without pyplot and its global state."""

from __future__ import annotations

from typing import TYPE_CHECKING

from cuss.io.atomic import PathLike, check_writable, extension, replacing

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

FORMATS = (".png", ".pdf", ".svg")
BLUE, ORANGE, GREY, RED = "#0072b2", "#e69f00", "#b8bec6", "#c0392b"


def new_figure(title: str, width: float, height: float) -> Figure:
    """An empty figure, with its size in inches. Dollar signs in the title stay dollar signs."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(width, height), dpi=130, layout="constrained")
    # The bytes of a file name that is not UTF-8 cannot be drawn.
    title = title.encode(errors="replace").decode()
    figure.suptitle(title, fontweight="bold", parse_math=False, usetex=False)
    return figure


def style(axes: Axes, title: str, colour: str = "black") -> None:
    axes.set_title(title, loc="left", fontsize=10, color=colour, parse_math=False, usetex=False)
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
