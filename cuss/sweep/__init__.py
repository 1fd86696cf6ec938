"""Monte Carlo over a grid: `run` a specification into a results file, and `load` its table."""

from cuss.sweep.runner import run
from cuss.sweep.table import MEASURES, Table, load

__all__ = ["MEASURES", "Table", "load", "run"]
