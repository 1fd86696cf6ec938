"""Predictions of when recovery works."""

from cuss.theory.bracket import Threshold, Thresholds
from cuss.theory.density import bec_exit, bec_threshold, lm2_exit, lm2_threshold
from cuss.theory.l1 import donoho_tanner

__all__ = [
    "Threshold",
    "Thresholds",
    "bec_exit",
    "bec_threshold",
    "donoho_tanner",
    "lm2_exit",
    "lm2_threshold",
]
