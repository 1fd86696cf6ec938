"""Figure 4 of the spatial-coupling paper: EXIT-like curves of the LM2 decoder, regular and coupled."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cuss import theory
from cuss.plot.canvas import new_figure, style
from scripts.figures.command import figure_command
from scripts.figures.exit_curves import draw_curves


def draw(axes: Axes, quick: bool, device: str | None = None) -> None:
    """The curves that density evolution predicts, labelled for a legend."""
    chains = [2, 4, 8, 16, 32] if quick else [2, 4, 8, 16, 32, 64, 128, 256]
    draw_curves(axes, theory.lm2_threshold, theory.lm2_exit, (4, 8), chains, 30 if quick else 80, device)
    style(axes, "LM2 on (4, 8) graphs")
    axes.set(xlabel="sparsity", ylabel="probability that the checks leave a variable unverified")


@figure_command
def main(quick: bool, device: str | None) -> Figure:
    figure = new_figure("Coupling raises the threshold of verification decoding", 8, 4.6)
    draw(figure.subplots(), quick, device)
    figure.legend(title="threshold", loc="outside right center", frameon=False, fontsize=9)
    return figure


if __name__ == "__main__":
    main()
