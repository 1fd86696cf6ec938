"""What one release stored opens in every later one, and means the same."""

import csv

import numpy as np
import pytest

from cuss import io, learn, sweep
from cuss.sweep import specification, tasks
from tests.stored.samples import STORED, restore_results


@pytest.mark.parametrize(
    ("decoder", "threshold", "pilot", "activity"),
    [
        ("mlp", 0.571042, 0.764690 - 0.079301j, [0.26951, 0.22819, 0.15198, 0.24698, 0.23224]),
        ("unrolled", 0.485199, 0.310643 - 1.385230j, [0.19768, 0.27769, 0.06902, 0.27837, 0.51319]),
    ],
)
def test_models_give_their_answers(decoder, threshold, pilot, activity):
    model = learn.load(STORED / f"{decoder}.npz")
    assert (model.decoder, model.noise_var, model.signal_var) == (decoder, 0.1, 1)
    assert (model.threshold, model.matrix[0, 0]) == pytest.approx((threshold, pilot), abs=1e-6)
    np.testing.assert_allclose(model.activity([1 + 0.5j, -0.25j, 0.75]), activity, atol=2e-5)


def test_an_operator_gives_its_product():
    product = io.load(STORED / "operator.npz") @ np.arange(8.0)
    np.testing.assert_allclose(product, [8.071067811865, -2.376411699561, -10.228332954427])


def test_results_give_their_table(tmp_path):
    rows = csv.DictReader(sweep.load(restore_results(tmp_path / "old.db")).to_csv().splitlines())
    recorded = csv.DictReader((STORED / "sweep.csv").read_text().splitlines())
    for row, old in zip(rows, recorded, strict=True):
        for column, cell in old.items():
            assert row[column] == cell or float(row[column]) == pytest.approx(float(cell)), column


def test_a_sweep_resumes_without_computing(tmp_path, monkeypatch):
    path = restore_results(tmp_path / "old.db")
    before = sweep.load(path).to_csv()
    for name in ("tune", "run_block"):
        monkeypatch.setattr(tasks, name, lambda *_: pytest.fail("a stored point was computed again"))
    assert sweep.run(STORED / "sweep.toml", path).to_csv() == before


def test_a_sweep_goes_on_with_the_same_trials(tmp_path):
    """Stored and new trials are added up, so a seed must keep giving the same signals and noise."""
    old = sweep.load(restore_results(tmp_path / "old.db"))
    new = sweep.run(STORED / "sweep.toml", tmp_path / "new.db")
    assert new["active"] == old["active"]
    lasso = {"solver.name": "lasso"}
    assert new.where(lasso)["nmse"] == pytest.approx(old.where(lasso)["nmse"], rel=0.02)


@pytest.mark.parametrize(
    ("changes", "key"),
    [
        ({}, "172c78c48481f5abfb746411fa8b4a7a"),
        ({"matrix": {"kind": "gaussian", "m": 12, "fresh": True}}, "073d0fd14dd4b49cc45a0dad656fa520"),
        (
            {"solver": {"name": "network", "decoder": "unrolled", "steps": 30}},
            "43c2c7f0398118977149417edb4033a6",
        ),
        (
            {
                "signal": {
                    "prior": "bernoulli-gaussian",
                    "n": 40,
                    "p": 0.1,
                    "dtype": "complex64",
                    "antennas": 4,
                }
            },
            "7f41ac0fb9105888a78f25426e580f35",
        ),
    ],
)
def test_points_keep_their_names(changes, key):
    source = {
        "trials": 1,
        "signal": {"prior": "bernoulli-gaussian", "n": 40, "p": 0.1},
        "matrix": {"kind": "gaussian", "m": 12},
        "solver": {"name": "amp"},
    }
    assert specification.read(source | changes).points[0].key == key
