import numpy as np
import pytest

import cuss
from cuss.device import as_array, cuda_problem, like

torch = pytest.importorskip("torch")


def test_tensors_are_viewed_without_a_copy():
    tensor = torch.arange(4.0, requires_grad=True)
    assert as_array(tensor).ctypes.data == like(as_array(tensor), tensor).data_ptr() == tensor.data_ptr()


def test_lazy_conjugation_and_negation_are_resolved():
    z = torch.tensor([1 + 2j])
    assert as_array(z.conj()) == 1 - 2j and as_array(z.conj().imag) == -2


def test_gpu_tensors_share_memory_with_cupy(cuda, monkeypatch):
    if torch.cuda.is_available():
        tensor = torch.arange(4.0, device="cuda")
    else:  # the stand-in's device memory is host memory
        assert cuda_problem() is None
        tensor = torch.arange(4.0)
        monkeypatch.setattr(torch.Tensor, "is_cuda", True)
    array = as_array(tensor)
    assert isinstance(array, cuda.ndarray)
    assert array.data.ptr == like(array, tensor).data_ptr() == tensor.data_ptr()


def test_results_are_tensors_if_y_is(device):
    y = torch.tensor([[2.0, 0.0, -1.0]])
    result = cuss.lasso(torch.eye(3), y, 0.5, device=device)
    assert result.x.dtype == torch.float32 and result.converged.dtype == torch.bool
    np.testing.assert_allclose(result.x.numpy(), [[1.5, 0, -0.5]], atol=1e-2)
    assert cuss.amp(torch.eye(3), y[0], device=device).iterations.shape == ()
