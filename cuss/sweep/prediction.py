"""What state evolution says of a row of a sweep's table."""

import math
from typing import Any

from cuss import theory
from cuss.priors import PRIORS
from cuss.sweep.parts import TRUE, parameters
from cuss.sweep.table import Row

PREDICTED = "there is one for amp or ep on a Gaussian matrix, told a true prior that has no value per entry"


def predicted_nmse(row: Row) -> float:
    """NaN where state evolution does not apply."""
    told = row.get("solver.prior") == row.get("solver.noise_var") == TRUE
    if not (told and row["solver.name"] in ("amp", "ep") and row.get("matrix.kind") == "gaussian"):
        return math.nan
    complex = "complex" in row.get("signal.dtype", "")
    if row.get("signal.prior") not in PRIORS or (
        not complex and "complex" in (row.get("matrix.dtype") or "")
    ):
        return math.nan
    make = PRIORS[row["signal.prior"]]
    try:
        prior = make(**{key: _value(row[f"signal.{key}"]) for key in parameters(make)})
    except ValueError:
        return math.nan
    # Entries have variance 1, and state evolution takes columns of norm 1.
    error = theory.amp_mse(prior, row["sampling_ratio"], row["noise_var"] / row["matrix.m"], complex=complex)
    return error / prior.mixture().power.mean()


def _value(label: Any) -> Any:
    """A number, or a short list. The label of a long list or of a file raises `ValueError`."""
    return [float(word) for word in label.strip("[]").split()] if isinstance(label, str) else label
