import sys

import numpy as np
import pytest

from cuss.device import select


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("raise ModuleNotFoundError(name='cupy')", "CuPy is not installed"),
        ("raise ImportError('\\n====\\nlibcuda.so.1: no such file\\n====')", "fails to import.*libcuda"),
        ("import broken_dependency", "fails to import.*broken_dependency"),
        ("", "no working GPU"),
    ],
)
def test_cuda_never_falls_back_and_auto_does(body, message, tmp_path, monkeypatch):
    (tmp_path / "cupy.py").write_text(body)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(sys.modules, "cupy", None)
    del sys.modules["cupy"]
    assert select("auto") is np
    with pytest.raises(ValueError, match=message) as refusal:
        select("cuda")
    assert "\n" not in str(refusal.value)


def test_the_environment_sets_the_default(cuda, monkeypatch):
    assert select() is np and select("auto") is cuda
    monkeypatch.delenv("CUSS_DEVICE")
    assert select() is cuda and select("cpu") is np
    monkeypatch.setenv("CUSS_DEVICE", "gpu")
    with pytest.raises(ValueError, match="CUSS_DEVICE is 'gpu'"):
        select()
