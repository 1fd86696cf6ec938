"""Figure 5 of the spatial-coupling paper: LM2's phase transition beside that of l1 recovery."""

import numpy as np
from matplotlib.figure import Figure

from cuss import theory
from cuss.matrices.protograph import Protograph
from cuss.plot.canvas import BLUE, GREY, ORANGE, new_figure, style
from scripts.figures.command import figure_command


@figure_command
def main(quick: bool, device: str | None) -> Figure:
    figure = new_figure("Phase transitions: recovery succeeds below", 7, 4.6)
    axes = figure.subplots()
    chain = 100 if quick else 1000
    families = [
        (f"LM2, coupled (4, 4k, {chain})", BLUE, [Protograph.coupled(4, 4 * k, chain) for k in range(2, 11)]),
        ("LM2, regular (4, 4k)", GREY, [Protograph.regular(4, 4 * k) for k in range(2, 11)]),
    ]
    for label, colour, graphs in families:
        ratios = np.array([graph.sampling_ratio for graph in graphs])
        per_measurement = theory.lm2_threshold(graphs, device=device) / ratios
        axes.plot(ratios, per_measurement, "o", color=colour, markeredgecolor="black", label=label)
    ratios = np.linspace(0, 1, 300) ** 2
    axes.plot(ratios, theory.donoho_tanner(ratios), color=ORANGE, label="l1 (Donoho-Tanner)")
    style(axes, "k = 2 to 10, from right to left")
    axes.set(xlabel="sampling ratio δ = m / n", ylabel="non-zeros per measurement ρ = ε / δ")
    axes.set(xlim=(0, 1), ylim=(0, 1))
    axes.legend(loc="upper left", frameon=False, fontsize=9)
    return figure


if __name__ == "__main__":
    main()
