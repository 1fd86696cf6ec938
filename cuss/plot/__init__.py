"""Pictures. Importing this package does not load matplotlib; drawing does."""

from cuss.plot.canvas import check_output, new_figure, save
from cuss.plot.images import images
from cuss.plot.sweeps import curves, draw_curves, phase_diagram
from cuss.plot.traces import draw_signal, signals

__all__ = [
    "check_output",
    "curves",
    "draw_curves",
    "draw_signal",
    "images",
    "new_figure",
    "phase_diagram",
    "save",
    "signals",
]
