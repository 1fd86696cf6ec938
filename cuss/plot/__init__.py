"""Pictures. Importing this package does not load matplotlib; drawing does."""

from cuss.plot.canvas import check_output, new_figure, save
from cuss.plot.traces import draw_signal, signals

__all__ = ["check_output", "draw_signal", "new_figure", "save", "signals"]
