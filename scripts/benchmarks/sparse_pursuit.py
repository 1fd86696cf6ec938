"""`basis_pursuit` against HiGHS, on a lifted (7, 14) matrix with n = 4032 and compressible signals.

HiGHS takes some 20 s, so it solves one signal, once.
"""

from functools import partial

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from cuss.device import Array
from cuss.matrices.protograph import Protograph
from cuss.priors import GaussianMixture
from cuss.solvers.lasso import basis_pursuit
from scripts.benchmarks.measure import WrongAnswer, table, timed

ACCURACY = 1e-4


def highs(A: Array, y: np.ndarray) -> float:
    """The least `Σ|x_i|`, by the interior-point method: the simplex method takes far longer here."""
    return linprog(np.ones(2 * A.shape[1]), A_eq=sparse.hstack([A, -A]), b_eq=y, method="highs-ipm").fun


def report() -> str:
    A = Protograph.regular(7, 14).lift(2016, seed=0)
    y = GaussianMixture([0.9, 0.1], [0.25, 100]).sample((16, A.shape[1]), "float64", seed=0) @ A.T
    least, baseline, cpu = timed(lambda: highs(A, y[0]))
    rows = [["HiGHS", "1", "", "", "", f"{baseline:.3g}", f"{cpu:.3g}", "1"]]
    for dtype in "f8", "f4":  # compiles the kernels
        basis_pursuit(A.astype(dtype), y[0].astype(dtype), max_iter=10)
    for dtype, tol, count in [("f8", None, 1), ("f8", ACCURACY, 1), ("f8", None, 16), ("f4", None, 16)]:
        result, wall, cpu = timed(partial(basis_pursuit, A.astype(dtype), y[:count].astype(dtype), tol=tol))
        x = result.x.astype(float)
        error = abs(abs(x[0]).sum() / least - 1)
        residual = (np.linalg.norm(x @ A.T - y[:count], axis=1) / np.linalg.norm(y[:count], axis=1)).max()
        name = f"cuss, {np.dtype(dtype)}, tol={tol}"
        if not (result.converged.all() and max(error, residual) <= ACCURACY):
            raise WrongAnswer(f"{name} is {error:.2g} off the objective, with a residual of {residual:.2g}")
        figures = f"{error:.1e}", f"{residual:.1e}", f"{wall / count:.3g}", f"{cpu / count:.3g}"
        rows.append(
            [name, str(count), f"{result.iterations.mean():.0f}", *figures, f"{baseline * count / wall:.0f}"]
        )
    header = ["method", "signals", "iterations", "objective error", "residual", "s/signal", "CPU s/signal"]
    caption = "The objective is compared on the first signal."
    return f"{caption}\n\n{table([*header, 'speed-up'], rows)}"
