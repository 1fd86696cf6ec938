"""EXIT curves of a regular graph and of its coupled chains."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from cuss.matrices.protograph import Protograph


def draw_curves(
    axes: Axes,
    threshold: Callable[..., Any],
    exit_value: Callable[..., Any],
    degrees: tuple[int, int],
    chains: Sequence[int],
    points: int,
    device: str | None,
) -> None:
    """A labelled curve for each graph, which jumps from 0 at its threshold."""
    graphs = [Protograph.regular(*degrees), *(Protograph.coupled(*degrees, chain) for chain in chains)]
    names = ["uncoupled", *(f"chain {chain}" for chain in chains)]
    colours = ["#9aa1aa", *colormaps["viridis"](np.linspace(0.88, 0, len(chains)))]
    thresholds = threshold(graphs, device=device)
    for i, (graph, name, colour) in enumerate(zip(graphs, names, colours, strict=True)):
        # The curve is steepest just above the threshold.
        start = min(thresholds[i].upper + 1e-4, 1)
        channel = start + (1 - start) * np.linspace(0, 1, points) ** 3
        values = exit_value(graph, channel, device=device)
        label = f"{name}: {thresholds[i]:.4f}"
        axes.plot([thresholds[i], *channel], [0, *values], color=colour, linewidth=1.3, label=label)
    axes.set(xlim=(0, 1), ylim=(0, 1.02))
