"""Figure 1 of the spatial-coupling paper: the (3, 6) protograph, and copies of it before coupling."""

import numpy as np
from matplotlib.figure import Figure

from cuss.matrices.protograph import Protograph
from cuss.plot.canvas import new_figure
from scripts.figures.command import figure_command
from scripts.figures.drawing import draw_protograph, two_rows

COPIES = 19


@figure_command
def main() -> Figure:
    figure = new_figure("Protographs: squares are checks, circles are variables", 10, 2.8)
    one = Protograph.regular(3, 6)
    panels = figure.subplots(1, 2, width_ratios=[2, COPIES + 1])
    for axes, copies, title in zip(panels, (1, COPIES), ("(3, 6)", f"{COPIES} copies"), strict=True):
        graph = Protograph(np.kron(np.eye(copies, dtype=int), one.base))
        draw_protograph(axes, graph, np.arange(copies) + 0j, two_rows(copies))
        axes.set_xlim(-1, copies)
        axes.set_title(title, fontsize=10)
    return figure


if __name__ == "__main__":
    main()
