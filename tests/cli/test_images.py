from pathlib import Path

import numpy as np
import pytest

import cuss
from cuss import matrices, theory


@pytest.mark.parametrize("basis", ["dct", "db4"])
def test_the_camera_image_from_a_quarter(run, shared_data, basis):
    image = cuss.load(shared_data / "spirit_Jaszczak_Haar_4_128x128.mat", "F").ravel()
    cuss.save("A.npz", A := matrices.subsampled_dct(4096, 16_384, seed=0))
    cuss.save("y.csv", A @ image)
    assert run(f"solve A.npz y.csv --basis {basis} --shape 128x128 -o x.npy --plot x.png").exit_code == 0
    assert cuss.metrics.nmse(np.load("x.npy").ravel(), image) < 0.07**2 and Path("x.png").exists()


@pytest.mark.parametrize("options", ["", "--sparsity 0.1 --noise-var 0"])
def test_one_machine_measures_and_another_recovers(run, options):
    prior = cuss.priors.BernoulliGaussian(0.1, 100)
    cuss.save("A.npz", A := matrices.coupled_operator(theory.coupled_profile(prior, 0.19, 2**14), seed=0))
    np.save("y.npy", A @ (x := prior.sample(2**14, seed=0)))
    assert run(f"solve A.npz y.npy -o x.npy {options}").exit_code == 0
    np.testing.assert_allclose(np.load("x.npy"), x, atol=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--shape 3x5", "15 entries"),
        ("--shape big", "whole numbers"),
        ("--basis db4 --shape 3x4", "even sides"),
    ],
)
def test_refusals(run, options, message):
    np.save("A.npy", np.eye(6, 12))
    np.save("y.npy", np.ones(6))
    result = run(f"solve A.npy y.npy {options}")
    assert result.exit_code == 2 and message in result.stderr
