"""Packaged solvers, each through its lightest entry point and with `A` in the layout that it likes.

Each returns a function of `y`, `(signals, m)`, and a tolerance or a number of iterations; or None if it
cannot take the problem. SigPy and PyLops take a batch, on CuPy too. The others take one signal on the host.
"""

import logging

import numpy as np

from cuss.device import Array, namespace, to_host
from scripts.benchmarks.race import Solve

_MOST_HIGHS_ENTRIES = 20_000  # a dense 500 x 2000 takes it minutes


def sigpy(A: Array, lam: float, step: float) -> Solve | None:
    import sigpy

    xp = namespace(A)
    if xp is not np and not sigpy.config.cupy_enabled:
        return None
    AH = A.conj().T

    def solve(y: Array, iterations: int) -> Array:
        # Its `LinearLeastSquares` runs the same algorithm, but conjugates `A` in every iteration.
        b, x = xp.ascontiguousarray(y.T), xp.zeros((A.shape[1], len(y)), y.dtype)
        prox = sigpy.prox.L1Reg(x.shape, lam)
        method = sigpy.alg.GradientMethod(lambda x: AH @ (A @ x - b), x, step, proxg=prox, accelerate=True)
        for _ in range(iterations):
            method.update()
        return x.T

    return solve


def pylops(A: Array, lam: float, step: float) -> Solve:
    import pylops
    from pylops.optimization.sparsity import fista

    def solve(y: Array, iterations: int) -> Array:
        operator = pylops.MatrixMult(A, otherdims=(len(y),) if len(y) > 1 else None, dtype=A.dtype)
        x = fista(operator, y.T.ravel(), niter=iterations, eps=2 * lam, alpha=step, tol=0)[0]
        return x.reshape(-1, len(y)).T

    return solve


def scikit_learn(A: Array, lam: float) -> Solve | None:
    from sklearn import config_context
    from sklearn.linear_model import lasso_path

    if A.dtype.kind == "c":
        return None
    X, alphas = np.asfortranarray(to_host(A)), np.array([lam / len(A)], A.dtype)
    unchecked = {"precompute": False, "copy_X": False, "check_input": False}

    @config_context(assume_finite=True, skip_parameter_validation=True)
    def solve(y: Array, tol: float) -> Array:
        return lasso_path(X, to_host(y)[0], alphas=alphas, tol=tol, max_iter=10_000, **unchecked)[1].T

    return solve


def celer(A: Array, lam: float) -> Solve:
    """A complex LASSO is a real Group LASSO of pairs."""
    from celer import celer_path

    A, problem = to_host(A), {"pb": "lasso"}
    if A.dtype.kind == "c":
        A = np.kron(A.real, np.float32([[1, 0], [0, 1]])) + np.kron(A.imag, np.float32([[0, -1], [1, 0]]))
        problem = {"pb": "grouplasso", "groups": 2}
    X = np.asfortranarray(A)

    def solve(y: Array, tol: float) -> Array:
        b = to_host(y)[0].view(X.dtype)
        x = celer_path(X, b, alphas=[lam / len(X)], tol=tol, prune=True, p0=100, max_iter=100, **problem)[1]
        return np.ascontiguousarray(x.T, X.dtype).view(y.dtype)

    return solve


def spgl1(A: Array) -> Solve:
    """Basis pursuit."""
    from scipy.sparse.linalg import LinearOperator
    from spgl1 import spg_bp

    logging.getLogger("spgl1").setLevel(logging.ERROR)  # it warns of every signal that is zero
    A = to_host(A)
    operator = LinearOperator(A.shape, A.__matmul__, A.conj().T.__matmul__, dtype=A.dtype)

    def solve(y: Array, tol: float) -> Array:
        stop = {"opt_tol": tol, "bp_tol": tol, "iter_lim": 3000}
        return spg_bp(operator, to_host(y)[0], iscomplex=A.dtype.kind == "c", **stop)[0][None]

    return solve


def highs(A: Array) -> Solve | None:
    """Basis pursuit as a linear program, which the simplex method solves exactly."""
    from scipy import sparse
    from scipy.optimize import linprog

    if A.dtype.kind == "c" or A.size > _MOST_HIGHS_ENTRIES:
        return None
    both, n = sparse.csc_array(np.hstack([to_host(A), -to_host(A)])), A.shape[1]

    def solve(y: Array, method: str) -> Array:
        x = linprog(
            np.ones(2 * n), A_eq=both, b_eq=to_host(y)[0], method=method, options={"presolve": False}
        ).x
        return (x[:n] - x[n:])[None]

    return solve
