"""`basis_pursuit` against spgl1 and HiGHS, on dense matrices and signals that it recovers exactly."""

from functools import partial

import numpy as np

import cuss
from scripts.benchmarks.baselines import packaged
from scripts.benchmarks.case import TINY, Case, batch_size
from scripts.benchmarks.race import TOLERANCES, Method, Race

GOAL = 1e-4
SIZES = {(12, 40): 4000, (60, 200): 1000, (500, 2000): 32, (2000, 8000): 1}
_CAPTION = (
    "In double precision and with no noise. Every method gets the loosest tolerance at which the median "
    "signal is recovered to 1e-4."
)


def error(case: Case, x: np.ndarray) -> float:
    """The median, since a short signal is now and then not the solution of least norm."""
    truth = case.truth[: len(x)]
    present = truth.any(axis=1)
    return float(
        np.median(np.linalg.norm((x - truth)[present], axis=1) / np.linalg.norm(truth[present], axis=1))
    )


def report(tiny: bool = False) -> str:
    race = Race(
        [
            Method(
                "cuss", lambda case: lambda y, tol: cuss.basis_pursuit(case.A, y, tol=tol).x, TOLERANCES[5:]
            ),
            Method("spgl1", lambda case: packaged.spgl1(case.A), TOLERANCES[5:], "spgl1", batched=False),
            Method("HiGHS", lambda case: packaged.highs(case.A), ("highs-ds",), batched=False),
        ]
    )
    for (m, n), signals in (TINY if tiny else SIZES).items():
        for dtype in ("float64", "complex128")[: 1 if signals == 1 else 2]:
            case = Case.draw(
                m, n, batch_size(signals, tiny), dtype, sparsity=0.1 if tiny else 0.04, noise_var=0
            )
            for part in [case.few, case][:signals]:
                race.run(part, partial(error, part), GOAL)
    return race.report(_CAPTION)
