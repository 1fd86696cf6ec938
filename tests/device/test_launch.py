import numpy as np
import pytest

from cuss.device import Kernel

KERNEL = Kernel("random", "random_rows")


def arguments(cupy, **changes):
    good = {"rows": 2, "width": 8, "first_counter": 0, "key0": 1, "key1": 2, "normal": False}
    return good | {"out": cupy.zeros((2, 8))} | changes


def test_python_numbers_take_the_declared_types(cuda):
    given = arguments(cuda)
    KERNEL[np.float64](1, 32, **given)
    bits = np.random.Philox(key=np.array([1, 2], np.uint64)).random_raw(8).view(np.uint32)
    np.testing.assert_array_equal(given["out"].get().ravel(), (bits + 0.5) / 2**32)


def test_no_blocks_is_no_launch(cuda):
    given = arguments(cuda)
    KERNEL[np.float64](0, 32, **given)
    assert not given["out"].any()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda cupy: {"out": cupy.zeros((2, 8), np.float32)}, "out must be an array of float64"),
        (lambda cupy: {"out": cupy.zeros((2, 16))[:, ::2]}, "out must be C-contiguous"),
        (lambda cupy: {"out": np.zeros((2, 8))}, "out must be a device array"),
        (lambda cupy: {"rows": 2.0}, "rows must be a number of type int64"),
        (lambda cupy: {"rows": cupy.asarray(2)}, "rows must be a number"),
        (lambda cupy: {"extra": 1}, "unknown arguments: extra"),
        (lambda cupy: {"key0": -1}, "out of bounds"),
    ],
)
def test_wrong_arguments_are_refused(change, message, cuda):
    with pytest.raises((TypeError, OverflowError), match=message):
        KERNEL[np.float64](1, 32, **arguments(cuda, **change(cuda)))


def test_missing_arguments_are_refused(cuda):
    with pytest.raises(TypeError, match="first_counter, key0"):
        KERNEL[np.float64](1, 32, rows=1)
    with pytest.raises(TypeError, match="template arguments"):
        KERNEL(1, 32, **arguments(cuda))
