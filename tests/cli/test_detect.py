import numpy as np
import pytest

import cuss
from tests.learn.models import random_model

MODEL = random_model()
Y = cuss.matrices.gaussian(9, 4, dtype="complex64", seed=1)


@pytest.fixture(autouse=True)
def _files(run):
    MODEL.save("model.npz")
    cuss.save("rows.npy", Y)
    cuss.save("columns.mat", Y.T)


def test_zeros_and_ones_are_laid_out_as_the_measurements(run):
    printed = run("detect model.npz rows.npy").stdout
    assert printed.split() == [",".join(map(str, row)) for row in MODEL.detect(Y).astype(int)]
    assert run("detect model.npz columns.mat -o active.csv").exit_code == 0
    assert np.array_equal(cuss.load("active.csv"), MODEL.detect(Y).T)


def test_probabilities_and_channels(run):
    assert run("detect model.npz rows.npy --activity -o p.npy --channels h.npy").exit_code == 0
    assert np.array_equal(cuss.load("p.npy"), MODEL.activity(Y))
    for y, support, h in zip(Y, MODEL.detect(Y), cuss.load("h.npy"), strict=True):
        A = MODEL.matrix * support
        expected = np.linalg.solve(A.conj().T @ A + 0.1 / 3 * np.eye(6), A.conj().T @ y)
        np.testing.assert_allclose(h, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("model.npz short.npy", "signals of 4 measurements"),
        ("rows.npy rows.npy", "not a cuss model"),
        ("missing.npz rows.npy", "no such file"),
        ("model.npz rows.npy -o model.npz", "also an input"),
        ("model.npz rows.npy -o a.npy --channels a.npy", "of its own"),
        ("model.npz rows.npy --channels h.alist", "only zeros and ones"),
    ],
)
def test_bad_input_gets_one_line(run, line, message):
    cuss.save("short.npy", Y[:, :3])
    result = run(f"detect {line}")
    assert result.exit_code == 2 and message in result.stderr and result.stderr.count("\n") == 1
