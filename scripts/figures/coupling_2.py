"""Figure 2 of the spatial-coupling paper: copies of the (3, 6) protograph, coupled into a chain."""

import numpy as np
from matplotlib.figure import Figure

from cuss.matrices.protograph import Protograph
from cuss.plot.canvas import new_figure
from scripts.figures.command import figure_command
from scripts.figures.drawing import draw_protograph, two_rows

CHAIN = 19


@figure_command
def main() -> Figure:
    graph = Protograph.coupled(3, 6, CHAIN)
    figure = new_figure(f"The coupled protograph (3, 6, {CHAIN})", 10, 2.8)
    axes = figure.subplots()
    draw_protograph(axes, graph, np.arange(len(graph.base)) - 1 + 0j, two_rows(CHAIN))
    title = f"The checks at the ends have fewer edges, and the sampling ratio is {graph.sampling_ratio:.3f}"
    axes.set_title(title, fontsize=10)
    return figure


if __name__ == "__main__":
    main()
