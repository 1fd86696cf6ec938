"""Arrays that lie on another GPU than the current one."""

import numpy as np
import pytest
import scipy.sparse

import cuss


@pytest.mark.parametrize("sparse", [False, True])
def test_results_go_back_to_the_gpu_of_y(sparse, cuda, emulator):
    from cupyx.scipy.sparse import csr_matrix

    emulator.gpus = 2
    with cuda.cuda.Device(1):
        A = csr_matrix(scipy.sparse.eye_array(3)) if sparse else cuda.eye(3)
        y = cuda.asarray([[2.0, 0.0, -1.0]])
    result = cuss.lasso(A, y, 0.5, device="cuda")
    assert (result.x.device.id, result.status.device.id, cuda.cuda.Device().id) == (1, 1, 0)
    np.testing.assert_allclose(result.x.get(), [[1.5, 0, -0.5]], atol=1e-2)
    with y.device:
        assert result.converged.all()
