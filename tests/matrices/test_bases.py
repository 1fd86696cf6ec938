import numpy as np
import pytest
import scipy.sparse

from cuss.device import namespace, select, to_host
from cuss.matrices.bases import from_coefficients, in_basis, to_coefficients


def test_the_basis_is_the_orthonormal_cosines():
    k, i = np.ogrid[:8, :8]
    cosines = np.cos(np.pi * k * (i + 0.5) / 8) * np.where(k, 1 / 2, 8**-0.5)
    np.testing.assert_allclose(from_coefficients(np.eye(8, dtype=bool)), cosines, atol=1e-14)


@pytest.mark.parametrize("kind", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_coefficients_give_the_same_measurements(kind, dtype):
    real, imaginary = np.random.default_rng(0).normal(size=(2, 7, 9))
    A, x = np.split((real + 1j * imaginary if "complex" in dtype else real).astype(dtype), [4])
    sensing = in_basis(kind(A))
    assert sensing.dtype == dtype
    np.testing.assert_allclose(to_coefficients(x) @ sensing.T, x @ A.T, atol=1e-5)


def test_results_stay_where_their_argument_is(device):
    xp = select(device)
    coefficients = to_coefficients(xp.ones(4))
    assert namespace(coefficients) is xp
    np.testing.assert_allclose(to_host(coefficients), [2, 0, 0, 0], atol=1e-14)


def test_an_unknown_basis_is_refused():
    with pytest.raises(ValueError, match="basis is 'bior"):
        in_basis(np.eye(2), "bior2.2")


def test_rows_that_sum_to_zero_do_not_measure_the_mean():
    A = np.random.default_rng(0).standard_normal((20, 50))
    product = in_basis(A - A.mean(axis=1, keepdims=True))
    assert not product[:, 0].any() and product[:, 1:].all()
