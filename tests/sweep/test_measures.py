import csv
import io

import numpy as np
import pytest

import cuss
from cuss import Result, metrics, sweep
from cuss.matrices import MATRICES
from cuss.priors import PRIORS, BernoulliGaussian
from cuss.solvers import SOLVERS
from cuss.sweep.tally import Tally, counts
from tests.sweep.conftest import small


@pytest.fixture
def run(tmp_path):
    paths = (tmp_path / f"{i}.db" for i in range(100))
    return lambda device=None, **changes: sweep.run(small(**changes), next(paths), device=device)


@pytest.fixture
def seen(monkeypatch):
    """Adds the solver "spy", which is least norm, and lists the calls to it that have signals."""
    calls = []

    def spy(A, y, prior=None, noise_var=None, gain=1.0, device=None):
        if len(y):
            calls.append({"A": A, "y": y, "prior": prior, "noise_var": noise_var})
        return Result(gain * y @ np.linalg.pinv(A).T, np.zeros(len(y), np.int8), np.ones(len(y), np.int32))

    monkeypatch.setitem(SOLVERS, "spy", spy)
    return calls


def test_a_row_is_what_the_library_gives_by_hand(run):
    (row,) = run(trials=701, noise_var=0.01, seed=3, success_below=0.05).rows
    prior, A = BernoulliGaussian(0.1), cuss.matrices.gaussian(12, 24, seed=3)
    x = prior.sample((701, 24), seed=3)
    result = cuss.amp(A, cuss.measure(A, x, 0.01, seed=3), prior, 0.01)
    detected, active = result.activity > 0.5, x != 0
    expected = {
        "trials": 701,
        "nmse": metrics.nmse(result.x, x),
        "median_rmse": np.median(metrics.rmse(result.x, x)),
        "success_rate": np.mean(np.linalg.norm(result.x - x, axis=1) <= 0.05 * np.linalg.norm(x, axis=1)),
        "error_rate": metrics.error_rate(detected, x),
        "missed_rate": 1 - detected[active].mean(),
        "false_alarm_rate": detected[~active].mean(),
        "iterations": result.iterations.mean(),
        "not_converged": (~result.converged).sum(),
        "sampling_ratio": 0.5,
    }
    assert {key: row[key] for key in expected} == pytest.approx(expected, rel=1e-3)
    assert row["time"] > 0


def test_intervals_cover_the_truth_when_errors_cluster():
    rng, covered = np.random.default_rng(0), []
    x, active = np.ones((200, 10)), np.ones((200, 10), bool)
    result = Result(x, np.zeros(200, np.int8), np.ones(200))
    for _ in range(400):
        detected = np.repeat(rng.random((200, 2)) > 0.1, 5, axis=1)
        tally = Tally.of(counts(rng.exponential(10, 200), x, detected, active, result, 0.1), 10, 1.0)
        estimates = tally.rate("errors", "entries"), tally.ratio("error", "energy"), tally.median_rmse()
        covered.append(
            [e.low <= t <= e.high for e, t in zip(estimates, (0.1, 1, np.log(2) ** 0.5), strict=True)]
        )
    np.testing.assert_allclose(np.mean(covered, axis=0), 0.95, atol=0.03)


def test_the_gpu_runs_the_same_trials(run, cuda):
    changes = {"trials": 6, "noise_var": 0.01, "tuning_trials": 4, "matrix_fresh": 3}
    changes["signal"] = {"prior": "group-sparse", "n": 24, "group_size": 3, "p_group": 0.2}
    changes["solver"] = [{"name": "amp"}, {"name": "lasso", "lam": 0, "group_lam": {"best": [0.1, 9]}}]
    on_cpu, on_gpu = run("cpu", **changes), run("cuda", **changes)
    for column in ("nmse", "errors", "threshold"):
        assert on_gpu[column] == pytest.approx(on_cpu[column], rel=1e-3)
    assert on_gpu["device"] != on_cpu["device"]


def test_trials_never_visit_the_host(run, emulator, monkeypatch):
    import cupy

    sizes, get = [], cupy.ndarray.get
    monkeypatch.setattr(cupy.ndarray, "get", lambda array: sizes.append(array.shape) or get(array))
    run("cuda", trials=7, noise_var=0.01)
    assert sizes and not any(len(shape) == 2 and 7 in shape for shape in sizes)


def test_solvers_see_the_same_signals_and_are_told_the_truth(run, seen):
    wrong = {"prior": {"prior": "bernoulli-gaussian", "p": 0.3}, "noise_var": "learned"}
    run(noise_var=0.5, solver=[{"name": "spy", "threshold": 1}, {"name": "spy", "threshold": 1, **wrong}])
    np.testing.assert_array_equal(seen[0]["y"], seen[1]["y"])
    assert [(call["prior"].p, call["noise_var"]) for call in seen] == [(0.1, 0.5), (0.3, None)]


def test_tuning_uses_other_trials_and_finds_the_best(run, seen):
    (row,) = run(solver={"name": "spy", "gain": {"best": [0.2, 1, 3]}}, noise_var=1e-6).rows
    assert row["best.gain"] == 1
    assert not np.isin(seen[-1]["y"], seen[0]["y"]).any()


@pytest.mark.parametrize(("fresh", "sizes"), [(False, [6]), (True, [1] * 6), (4, [4, 2])])
def test_fresh_matrices(run, seen, fresh, sizes):
    run(trials=6, solver={"name": "spy", "threshold": 1}, matrix_fresh=fresh)
    assert [len(call["y"]) for call in seen] == sizes
    assert len({call["A"].tobytes() for call in seen}) == len(sizes)


def test_a_new_prior_and_matrix_need_no_sweep_code(run, monkeypatch):
    monkeypatch.setitem(PRIORS, "one-in", lambda every: BernoulliGaussian(1 / every))
    monkeypatch.setitem(MATRICES, "identity", lambda n, seed, gain=1: gain * np.eye(n))
    table = run(signal={"prior": "one-in", "every": 4, "n": 9}, matrix={"kind": "identity", "gain": [1, 2]})
    assert table["matrix.gain"] == [1, 2] and table["success_rate"] == [1, 1]


def test_a_list_that_is_one_value_is_no_axis(run):
    signal = {"prior": "gaussian-mixture", "n": 24, "weights": [0.9, 0.1], "variances": [[0, 1], [0.01, 1]]}
    assert run(signal=signal).axes == ["signal.variances", "solver.name"]


def test_users_files_take_part(run, seen, tmp_path):
    A, x = cuss.matrices.gaussian(4, 6, seed=0), cuss.matrices.gaussian(5, 6, seed=1)
    cuss.save(tmp_path / "A.csv", A)
    np.savez(tmp_path / "x.npz", columns=x.T, other=A)
    files = {"matrix": {"file": str(tmp_path / "A.csv")}, "signal": {"file": f"{tmp_path}/x.npz:columns"}}
    run(trials=6, solver={"name": "spy"}, tuning_trials=2, **files)
    np.testing.assert_allclose(seen[0]["y"], x[[4, 4]] @ A.T)
    np.testing.assert_allclose(seen[1]["y"], x[[0, 1, 2, 3, 0, 1]] @ A.T)


def test_csv_has_the_axes_first_and_keeps_text_as_text(study, tmp_path):
    table = sweep.run(study(10), tmp_path / "runs.db")
    header, *lines = csv.reader(io.StringIO(table.to_csv()))
    assert header[:5] == ["signal.p", "matrix.m", "solver.name", "trials", "nmse"] and len(lines) == 8
    assert table.runs[0].specification == study(10).read_text()
    assert set(table["version"]) == {cuss.__version__}

    labels = ["=1+1", "x'); DROP TABLE blocks; --"]
    solvers = [
        {"name": "amp", "label": label, "tol": tol} for label, tol in zip(labels, (0.1, 0.2), strict=True)
    ]
    text = sweep.run(small(solver=solvers), tmp_path / "text.db").to_csv()
    assert [row["solver.label"] for row in csv.DictReader(io.StringIO(text))] == ["'=1+1", labels[1]]


def test_sparse_ensembles_and_their_solvers(run):
    matrices = [{"kind": "coupled", "dl": 4, "dr": 8, "chain": 4}, {"kind": "regular", "dl": 4, "dr": 8}]
    solvers = [{"name": ["lm2", "basis_pursuit"]}, {"name": "csbp", "messages": "gaussian"}]
    table = run(trials=3, signal_n=400, signal_p=0.05, matrix=matrices, solver=solvers, tuning_trials=1)
    assert table["success_rate"] == [1] * 6
    assert table["sampling_ratio"] == [7 / 8] * 3 + [1 / 2] * 3


def test_operators_by_kind_and_from_a_file(run, tmp_path):
    cuss.save(tmp_path / "A.npz", cuss.matrices.subsampled_dct(100, 200, seed=0))
    matrices = [{"kind": ["dct", "fourier"], "m": 100}, {"file": str(tmp_path / "A.npz")}]
    assert run(trials=3, signal_n=200, matrix=matrices)["success_rate"] == [1] * 3
