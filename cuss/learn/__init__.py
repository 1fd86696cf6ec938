"""Learned pilots and detectors. Training needs torch; loading a model and detecting do not."""

from cuss.learn.decoders import DECODERS
from cuss.learn.model import Model, from_bytes, load
from cuss.learn.training import check, train

__all__ = ["DECODERS", "Model", "check", "from_bytes", "load", "train"]
