import numpy as np
import pytest

from cuss.solvers.lasso import lasso, solver, working_set
from cuss.solvers.result import Status
from tests.solvers.test_lasso import DTYPES, assert_optimal, lam_max, matrix, measure, normal


@pytest.fixture
def shortcut_only(monkeypatch):
    monkeypatch.setattr(solver, "Stages", None)


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_few_signals_get_the_answer_that_they_get_in_a_batch(request, dtype):
    A = normal((160, 420), dtype)
    y = measure(A, count=6)
    lam = 0.05 * lam_max(A, y)
    batch, before, finished = lasso(A, y, lam), (A.copy(), y.copy()), []
    request.getfixturevalue("shortcut_only")
    few = lasso(A, y[:2], lam[:2], progress=finished.append)
    assert_optimal(A, y[:2], lam[:2], few, tol=1e-4 if dtype in ("float32", "complex64") else 1e-6)
    np.testing.assert_allclose(few.x, batch.x[:2], atol=2e-3)
    np.testing.assert_equal((A, y), before)
    assert sum(finished) == 2 and few.x.dtype == dtype


@pytest.mark.parametrize("kind", ["shifted", "ill-conditioned", "uneven columns"])
@pytest.mark.parametrize("share", [0.3, 1e-3])
def test_awkward_matrices_are_solved_one_way_or_the_other(monkeypatch, kind, share):
    monkeypatch.setattr(working_set, "_LEAST_ENTRIES", 0)
    monkeypatch.setattr(working_set, "_ROWS_PER_SIGNAL", 1)
    A = matrix(kind).astype("float32")
    y = measure(A)
    lam = share * lam_max(A, y)
    assert_optimal(A, y, lam, lasso(A, y, lam))


@pytest.mark.parametrize("unit", [1e-30, 1e-12, 1e12, 1e30])
def test_units_do_not_matter(unit):
    A = normal((160, 420), "float32")
    y = measure(A, count=1)
    np.testing.assert_allclose(unit * lasso(unit * A, y, unit * 20).x, lasso(A, y, 20).x, atol=2e-3)


def test_zero_answers_are_exact(shortcut_only):
    A, y = normal((160, 420), "float32"), normal((3, 160), "float32", seed=1)
    y[2] = 0
    result = lasso(A, y, [1.0001 * lam_max(A, y)[0], 1e300, 1])
    assert result.converged.all() and not result.x.any()


def test_the_iteration_limit_holds():
    A = normal((160, 420))
    result = lasso(A, measure(A, count=1)[0], 1, max_iter=20)
    assert result.status == Status.MAX_ITER and result.iterations == 20
