"""Signals as pictures."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from cuss.device import Array, to_host
from cuss.plot.canvas import literal, new_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def images(named: Mapping[str, Array], *, title: str = "", same_scale: bool = False) -> Figure:
    """Two-dimensional arrays side by side, in grey. Complex ones show their modulus."""
    figure = new_figure(title, 0.4 + 3.2 * len(named), 3.9)
    limits = None
    for axes, (name, image) in zip(
        figure.subplots(1, len(named), squeeze=False)[0], named.items(), strict=True
    ):
        image = to_host(image)
        shown = axes.imshow(abs(image) if np.iscomplexobj(image) else image, cmap="gray", clim=limits)
        limits = shown.get_clim() if same_scale else None
        axes.set_title(literal(name), fontsize=10)
        axes.set_axis_off()
    return figure
