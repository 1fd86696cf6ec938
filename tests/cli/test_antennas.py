import numpy as np
import pytest

from cuss import matrices, measure, priors
from cuss.metrics import nmse

GAINS = np.geomspace(1e-13, 1e-12, 30)
AMP = "--solver amp_mmv --noise-var 1e-16 --sparsity 0.1"
COVARIANCE = "--solver covariance_detect --noise-var 1e-16"


@pytest.fixture
def x(run):
    A = matrices.gaussian(16, 30, dtype="complex64", seed=0)
    x = priors.BernoulliGaussian(0.1, GAINS).sample((3, 30), "complex64", 1, antennas=8)
    y = measure(A, x, 1e-16, 2, antennas=True)
    files = {"A": A, "first": y, "last": np.moveaxis(y, 0, -1), "one": y[0], "turned": y[0].T}
    for name, array in files.items():
        np.save(name, array)
    np.savetxt("gains.csv", GAINS)
    return x


def test_results_are_laid_out_like_the_trials(run, x):
    for name, expected in {"one": x[0], "first": x, "last": np.moveaxis(x, 0, -1)}.items():
        result = run(f"solve A.npy {name}.npy -o x.npy {AMP} --gains gains.csv")
        assert result.exit_code == 0 and "at 8 antennas" in result.stderr
        assert nmse(np.load("x.npy"), expected) < 1e-3


def test_powers_and_activity(run, x):
    assert run(f"solve A.npy first.npy -o x.csv {COVARIANCE}").exit_code == 0
    assert nmse(np.loadtxt("x.csv", delimiter=","), (abs(x) ** 2).mean(axis=-1)) < 1e-2
    for solver in (f"{AMP} --plot x.png", f"{COVARIANCE} --gains gains.csv"):
        assert run(f"solve A.npy first.npy -o x.npy --activity on.npy {solver}").exit_code == 0
        np.testing.assert_array_equal(np.load("on.npy") > 0.5, x.any(axis=-1))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (f"turned.npy {AMP}", "it must be 16 x antennas"),
        (f"first.npy {AMP}", "cannot be printed"),
        (f"one.npy {AMP} --basis dct", "does not take --basis"),
        (f"one.npy {AMP} --gains gains.csv --signal-var 1", "neither --signal-var"),
        (f"one.npy {COVARIANCE} --gains one.npy", "one.npy"),
        (f"one.npy {COVARIANCE} --activity on.npy", "gives no --activity without --gains"),
        ("one.npy --solver covariance_detect", "needs --noise-var"),
        ("one.npy --solver amp_mmv --noise-var 1 --gains gains.csv", "--gains needs --sparsity"),
    ],
)
def test_refusals(run, x, arguments, message):
    result = run(f"solve A.npy {arguments}")
    assert result.exit_code and message in result.stderr and result.stderr.count("\n") == 1
