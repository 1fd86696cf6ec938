import numpy as np
import pytest

import cuss
from cuss.device import Kernel, threads, to_host
from cuss.device.random import Stream
from cuss.priors import BernoulliGaussian, GaussianMixture, GroupSparse

TYPES = ["float32", "float64", "complex64", "complex128"]
LAWS = {
    "plain": lambda n: BernoulliGaussian(0.1),
    "per entry": lambda n: BernoulliGaussian(np.linspace(0, 1, n) ** 2, np.arange(n) % 4),
    "groups": lambda n: GroupSparse(3, 0.3, 0.7, np.arange(n) + 1),
    "mixture with zeros": lambda n: GaussianMixture([0.6, 0.3, 0.1], [0, 1, 9]),
    "dense": lambda n: GaussianMixture([0.8, 0.2], [0.01, 1]),
}


def philox_uniforms(stream, rows, width):
    """By NumPy's generator, run from the start."""
    pitch = -(-width // 8) * 8
    bits = np.random.Philox(key=stream.key).random_raw(rows.stop * pitch // 2).view(np.uint32)
    return (bits.reshape(-1, pitch)[rows.start :, :width] + 0.5) / 2**32


@pytest.mark.parametrize("width", [1, 8, 21, 1500])
def test_uniforms_are_philox_bit_for_bit(width, device):
    stream, rows = Stream(3, "test", device), range(5, 8 + 1500 // width)
    np.testing.assert_array_equal(to_host(stream.uniform(rows, width)), philox_uniforms(stream, rows, width))


@pytest.mark.parametrize("dtype", TYPES)
def test_normals_are_box_muller_to_rounding(dtype, device):
    stream, rows = Stream(3, "test", device), range(2, 60)
    dtype = np.dtype(dtype)
    uniforms = philox_uniforms(stream, rows, 54 if dtype.kind == "c" else 28)
    pairs = 3 * np.sqrt(-2 * np.log(uniforms[:, ::2])) * np.exp(2j * np.pi * uniforms[:, 1::2])
    expected = pairs / 2**0.5 if dtype.kind == "c" else pairs.view(float)[:, :27]
    found = to_host(stream.normal(rows, 27, dtype, deviation=3))
    np.testing.assert_allclose(found, expected, rtol=0, atol=64 * np.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("law", LAWS)
@pytest.mark.parametrize(
    ("rows", "n", "antennas"), [(150, 9, None), (2, 1113, None), (5, 21, 3), (2, 12, 301)]
)
def test_the_compiled_signals_are_numpys(rows, n, antennas, law, dtype):
    (x, active), (expected, support) = (
        LAWS[law](n).sample_with_support((rows, n), dtype, 7, first=11, antennas=antennas, device=device)
        for device in ("cpu", "numpy")
    )
    np.testing.assert_array_equal(active, support)
    np.testing.assert_array_equal(x == 0, expected == 0)
    np.testing.assert_allclose(x, expected, rtol=0, atol=16 * np.finfo(dtype).eps * abs(expected).max())


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
@pytest.mark.parametrize("law", ["groups", "dense"])
def test_a_row_depends_neither_on_its_batch_nor_on_threads(law, dtype, monkeypatch):
    monkeypatch.setattr(threads, "cores", lambda: 3)
    prior, A = LAWS[law](21), np.eye(21, dtype=dtype)
    x = prior.sample((20_000, 21), dtype, seed=1)
    y = cuss.measure(A, x, 0.3, seed=1)
    for rows in (slice(0, 1), slice(777, 790), slice(19_001, 20_000)):
        part = prior.sample(x[rows].shape, dtype, seed=1, first=rows.start)
        assert part.tobytes() == x[rows].tobytes()
        assert cuss.measure(A, part, 0.3, seed=1, first=rows.start).tobytes() == y[rows].tobytes()


@pytest.mark.parametrize("first", [2**59, 2**70])
def test_rows_may_lie_far_along(first):
    here, there = (BernoulliGaussian(0.4).sample(40, seed=1, first=first, device=d) for d in ("cpu", "numpy"))
    np.testing.assert_allclose(here, there, atol=1e-14)


def test_no_rows(device):
    x = BernoulliGaussian(0.1).sample((0, 4), "complex64", device=device)
    assert cuss.measure(np.ones((3, 4)), x, 1).shape == (0, 3)


@pytest.mark.parametrize("by_argument", [True, False])
def test_numpy_needs_no_compiler(by_argument, monkeypatch):
    monkeypatch.delattr(Kernel, "on_cpu")
    told = {"device": "numpy"} if by_argument else {}
    if not by_argument:
        monkeypatch.setenv("CUSS_DEVICE", "numpy")
    x = BernoulliGaussian(0.1).sample(8, **told)
    assert cuss.measure(cuss.matrices.gaussian(4, 8, **told), x, 1, **told).shape == (4,)
