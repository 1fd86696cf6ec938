"""Figure 3 of the spatial-coupling paper: EXIT curves on the erasure channel, regular and coupled."""

from matplotlib.figure import Figure

from cuss import theory
from cuss.plot.canvas import new_figure, style
from scripts.figures.command import figure_command
from scripts.figures.exit_curves import draw_curves


@figure_command
def main(quick: bool, device: str | None) -> Figure:
    figure = new_figure("Coupling raises the threshold on the erasure channel", 7, 4.6)
    axes = figure.subplots()
    chains = [2, 4, 8, 16, 32] if quick else [2, 4, 8, 16, 32, 64, 128, 256]
    draw_curves(axes, theory.bec_threshold, theory.bec_exit, (4, 8), chains, 30 if quick else 80, device)
    style(axes, "Belief propagation on (4, 8) graphs, by density evolution")
    axes.set(xlabel="erasure probability", ylabel="EXIT value")
    axes.legend(title="threshold", loc="upper left", frameon=False, fontsize=9)
    return figure


if __name__ == "__main__":
    main()
