import numpy as np
import pytest
from scipy import sparse

import cuss
from cuss.device import select, to_host
from cuss.matrices import gaussian
from cuss.priors import BernoulliGaussian


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_entries_and_noise_have_the_stated_variance(dtype):
    A = gaussian(300, 401, dtype, seed=0)
    noise = cuss.measure(A, np.zeros((401, 401), dtype), 0.25, seed=0)
    assert A.dtype == noise.dtype == dtype
    assert [A.var(), noise.var()] == pytest.approx([1, 0.25], rel=0.02)
    assert np.isrealobj(A) or abs((A * A).mean()) < 0.02


def test_one_seed_gives_independent_matrix_signals_and_noise():
    A, x = gaussian(100, 100, seed=0), BernoulliGaussian(1).sample((100, 100), seed=0)
    noise = cuss.measure(A, 0 * x, 1, seed=0)
    np.testing.assert_allclose(np.corrcoef([A.ravel(), x.ravel(), noise.ravel()]), np.eye(3), atol=0.04)


@pytest.mark.parametrize("store", [np.asarray, sparse.coo_array])
def test_measurements_are_the_same_on_any_device(store, device):
    A = gaussian(5, 9, seed=0, device="numpy")
    x = BernoulliGaussian(0.5).sample((6, 9), "complex128", seed=1)
    np.testing.assert_allclose(to_host(gaussian(5, 9, seed=0, device=device)), A, atol=1e-12)
    there = select(device).asarray(x)
    np.testing.assert_allclose(to_host(cuss.measure(store(A), there)), x @ A.T)
    later = cuss.measure(store(A), there[4:], 0.1, seed=2, first=4, device=device)
    np.testing.assert_allclose(to_host(later), cuss.measure(A, x, 0.1, seed=2, device="numpy")[4:])
    assert type(cuss.measure(A, x, 0.1, device=device)) is np.ndarray
