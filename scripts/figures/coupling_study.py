"""The experiment behind Figures 6 and 7 of the coupling paper: two-Gaussian signals, with no noise."""

from dataclasses import replace

from cuss import plot

CHAIN = 24
CSBP = {"name": "csbp", "label": "CSBP", "max_iter": 30}
BASIS_PURSUIT = {"name": "basis_pursuit", "label": "basis pursuit", "tol": 1e-4, "threshold": 2}


def length(quick):
    return 1152 if quick else 4032


def ensembles(dl):
    degrees = {"dl": dl, "dr": [2 * dl, 3 * dl, 4 * dl]}
    return [
        {"kind": "regular", "label": f"regular, dl = {dl}", **degrees},
        {"kind": "coupled", "label": f"coupled, dl = {dl}", "chain": CHAIN, **degrees},
    ]


def figure(run, quick, matrices, solvers, title):
    signal = {
        "prior": "gaussian-mixture",
        "n": length(quick),
        "weights": [0.9, 0.1],
        "variances": [0.25, 100],
    }
    trials = 3 if quick else 10
    table = run({"trials": trials, "signal": signal, "matrix": matrices, "solver": solvers}, "coupling")
    # The two figures share a results file, and each shows its own rows.
    shown = {(matrix["label"], solver["label"]) for matrix in matrices for solver in solvers}
    table = replace(table, rows=[r for r in table.rows if (r["matrix.label"], r["solver.label"]) in shown])
    return plot.curves(table, "sampling_ratio", "median_rmse", title=f"{title}, n = {length(quick)}")
