import numpy as np
import pytest

from cuss.solvers.lasso import basis_pursuit, driver, lasso, working_set
from cuss.solvers.result import Status
from tests.solvers.awkward import relative_errors
from tests.solvers.test_basis_pursuit import REAL, assert_matches_highs, awkward, signals
from tests.solvers.test_lasso import DTYPES, assert_optimal, lam_max, matrix, measure, normal

pytestmark = pytest.mark.usefixtures("on_host")


@pytest.fixture
def shortcut_only(monkeypatch):
    monkeypatch.setattr(driver, "Stages", None)


@pytest.fixture
def shortcut_first(monkeypatch):
    monkeypatch.setattr(working_set, "_LEAST_ENTRIES", 0)
    monkeypatch.setattr(working_set, "_ROWS_PER_SIGNAL", 1)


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
def test_awkward_matrices_are_solved_one_way_or_the_other(shortcut_first, kind, share):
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
    result = basis_pursuit(A, signals(1, 420, 20)[0] @ A.T, max_iter=20)
    assert result.status == Status.MAX_ITER and result.iterations == 20


@pytest.mark.parametrize("dtype", DTYPES)
def test_basis_pursuit_recovers_sparse_signals(shortcut_only, dtype):
    A, x = normal((161, 420), dtype), signals(3, 420, 20, dtype)
    x[1] *= np.geomspace(1, 1e-3, 420)
    x[2] = 0
    result = basis_pursuit(A, x @ A.T)
    assert result.converged.all() and result.x.dtype == dtype and not result.x[2].any()
    assert relative_errors(result.x[:2], x[:2]).max() < (1e-4 if dtype in ("float32", "complex64") else 1e-7)


@pytest.mark.parametrize("tol", [0.1, 1e-2, 1e-3])
def test_basis_pursuit_keeps_a_loose_promise(shortcut_only, tol):
    A, x = normal((160, 420)), signals(5, 420, 30)
    y, gains = x @ A.T, 1 / np.linalg.norm(A, axis=1)
    found = basis_pursuit(A, y, tol=tol).x
    assert relative_errors(gains * (found @ A.T), gains * y).max() <= tol
    assert ((1 - tol) * abs(found).sum(1) <= abs(x).sum(1)).all()


@pytest.mark.parametrize("kind", REAL)
def test_basis_pursuit_leaves_what_it_cannot_prove_to_the_general_method(shortcut_first, kind):
    A = awkward(kind)
    y = np.vstack([signals(1, A.shape[1], active) for active in (3, 48, 2)]) @ A.T
    finished = []
    result = basis_pursuit(A, y, progress=finished.append)
    assert result.converged.all() and sum(finished) == 3
    assert_matches_highs(A, y, result.x)


def test_inconsistent_equations_stall(shortcut_first):
    A = awkward("tall")
    y = signals(1, A.shape[1], 2) @ A.T + 1e-2 * normal((1, len(A)), seed=3)
    assert basis_pursuit(A, y).status == Status.STALLED


@pytest.mark.parametrize("unit", [1e-30, 1e-12, 1e12, 1e30])
def test_units_do_not_matter_to_basis_pursuit(unit):
    A, x = normal((160, 420), "float32"), signals(1, 420, 20, "float32")
    np.testing.assert_allclose(unit * basis_pursuit(unit * A, x @ A.T).x, x, atol=1e-4)
