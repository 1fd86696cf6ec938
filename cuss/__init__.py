"""Compressed sensing on the GPU, and on the CPU's vector units where there is none."""

import importlib
from types import ModuleType

from cuss import matrices, metrics, priors, theory
from cuss.io import load, save
from cuss.matrices import measure
from cuss.matrices.operator import prepare
from cuss.solvers import (
    Result,
    Status,
    amp,
    amp_mmv,
    basis_pursuit,
    covariance_detect,
    csbp,
    ep,
    lasso,
    lm2,
    mmse_on_support,
)

__version__ = "0.1.0"

__all__ = [
    "Result",
    "Status",
    "amp",
    "amp_mmv",
    "basis_pursuit",
    "covariance_detect",
    "csbp",
    "ep",
    "lasso",
    "lm2",
    "load",
    "matrices",
    "measure",
    "metrics",
    "mmse_on_support",
    "prepare",
    "priors",
    "save",
    "theory",
]


def __getattr__(name: str) -> ModuleType:
    """The upper layers load when they are first used."""
    if name in ("learn", "sweep", "plot"):
        return importlib.import_module(f"cuss.{name}")
    raise AttributeError(f"module 'cuss' has no attribute {name!r}")
