"""Figure 4 of the spatial-coupling paper: EXIT-like curves of the LM2 decoder, regular and coupled."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import cuss
from cuss import matrices, theory
from cuss.matrices import Protograph
from cuss.plot.canvas import new_figure, style
from cuss.priors import BernoulliGaussian
from scripts.figures.command import figure_command
from scripts.figures.exit_curves import draw_curves


def draw(axes: Axes, quick: bool, device: str | None = None) -> None:
    """The curves that density evolution predicts, labelled for a legend."""
    chains = [2, 4, 8, 16, 32] if quick else [2, 4, 8, 16, 32, 64, 128, 256]
    draw_curves(axes, theory.lm2_threshold, theory.lm2_exit, (4, 8), chains, 30 if quick else 80, device)
    style(axes, "LM2 on (4, 8) graphs")
    axes.set(xlabel="sparsity", ylabel="probability that the checks leave a variable unverified")


def simulate(axes: Axes, quick: bool, device: str | None) -> None:
    """One signal for each marker, decoded by the paper's messages, on both sides of the threshold."""
    n = 25_600 if quick else 102_400
    graphs = {"(4, 8)": Protograph.regular(4, 8), "(4, 8, 16)": Protograph.coupled(4, 8, 16)}
    for (name, graph), marker in zip(graphs.items(), "os", strict=True):
        H = matrices.lifted(graph, n, seed=0)
        sparsities = theory.lm2_threshold(graph, device=device) + np.array([-0.04, -0.02, 0.02, 0.04, 0.08])
        x = np.array([BernoulliGaussian(p).sample(n, seed=0) for p in sparsities])
        unverified = 1 - cuss.lm2(H, cuss.measure(H, x), device=device).verified.mean(axis=1)
        label = f"decoder on {name}"
        axes.plot(sparsities, unverified, marker, color="black", fillstyle="none", clip_on=False, label=label)


@figure_command
def main(quick: bool, device: str | None) -> Figure:
    figure = new_figure("Coupling raises the threshold of verification decoding", 8, 4.6)
    axes = figure.subplots()
    draw(axes, quick, device)
    simulate(axes, quick, device)
    figure.legend(title="threshold", loc="outside right center", frameon=False, fontsize=9)
    return figure


if __name__ == "__main__":
    main()
