"""The picture of `cuss demo`."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from cuss.plot.canvas import BLUE, ORANGE, new_figure, style
from cuss.plot.traces import draw_signal

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Recovery(NamedTuple):
    caption: str
    truth: np.ndarray
    estimate: np.ndarray


class Curves(NamedTuple):
    caption: str
    lengths: list[int]
    errors: dict[str, list[float]]
    """For each of two solvers, its NMSE in dB at each pilot length."""


def tour(upper: Recovery, lower: Recovery, curves: Curves) -> Figure:
    figure = new_figure("Sparse signals from few measurements", 14, 6)
    panels = figure.subplot_mosaic("AC;BC", width_ratios=[2, 1])
    for axes, recovery in ((panels["A"], upper), (panels["B"], lower)):
        draw_signal(axes, recovery.estimate, recovery.truth)
        style(axes, recovery.caption)
    panels["B"].set_xlabel("index")

    axes = panels["C"]
    for (name, errors), colour in zip(curves.errors.items(), (BLUE, ORANGE), strict=True):
        axes.plot(curves.lengths, errors, "o-", color=colour, label=name)
    axes.set(xlabel="pilot length m", ylabel="normalised squared error (dB)")
    axes.legend(frameon=False)
    style(axes, curves.caption)
    return figure
