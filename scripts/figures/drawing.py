"""Drawings of protographs."""

import numpy as np
from matplotlib.axes import Axes

from cuss.matrices.protograph import Protograph
from cuss.plot.canvas import BLUE, ORANGE


def draw_protograph(axes: Axes, graph: Protograph, checks: np.ndarray, variables: np.ndarray) -> None:
    """Draw checks as squares and variables as circles, at the given points x + iy. Parallel edges bow out."""
    t = np.linspace(0, 1, 30)
    for i, j in np.argwhere(graph.base):
        count, along = graph.base[i, j], variables[j] - checks[i]
        for bow in np.arange(count) - (count - 1) / 2:
            curve = checks[i] + along * (t + 0.7j * bow * t * (1 - t))
            axes.plot(curve.real, curve.imag, color="#555555", linewidth=0.8)
    axes.plot(checks.real, checks.imag, "s", color=ORANGE, markeredgecolor="black", markersize=9)
    axes.plot(variables.real, variables.imag, "o", color=BLUE, markeredgecolor="black", markersize=9)
    axes.margins(0.03, 0.12)
    axes.set_axis_off()


def two_rows(positions: int) -> np.ndarray:
    """A point above and a point below each position."""
    return (np.arange(positions)[:, None] + np.array([1j, -1j])).ravel()
