"""CSBP on the spatial-coupling paper's model: `python -m scripts.benchmarks.csbp`."""

import time

import numpy as np

from cuss.device import select, to_host
from cuss.matrices.protograph import Protograph
from cuss.priors import GaussianMixture
from cuss.solvers.csbp import csbp
from scripts.benchmarks.measure import WrongAnswer, table

N, LARGE, ITERATIONS = 4032, 403, 30
PRIOR = GaussianMixture([0.9, 0.1], [0.25, 100])
# The RMSE that an independent implementation reached with densities and with Gaussians.
REFERENCE = {
    (7, 14): (0.423, 0.423),
    (7, 21): (0.611, 0.617),
    (7, 28): (1.01, 1.38),
    (7, 14, 24): (0.368, 0.368),
    (7, 28, 24): (0.756, 0.746),
}


def signals(count: int) -> np.ndarray:
    rng = np.random.default_rng(0)
    deviations = np.tile(np.where(np.arange(N) < LARGE, 10, 0.5), (count, 1))
    return rng.permuted(deviations, axis=1) * rng.standard_normal((count, N))


def main() -> None:
    xp = select()
    x = signals(3 if xp is np else 64)
    rows = []
    for degrees, references in REFERENCE.items():
        graph = Protograph.regular(*degrees) if len(degrees) == 2 else Protograph.coupled(*degrees)
        H = graph.lift(N // graph.base.shape[1], seed=0)
        y = xp.asarray(x @ H.T)
        for messages, reference in zip(("density", "gaussian"), references, strict=True):
            if xp is not np:  # compiles the kernels and plans the FFTs
                csbp(H, y, PRIOR, messages=messages, max_iter=1)
            wall, cpu = time.perf_counter(), time.process_time()
            estimate = to_host(csbp(H, y, PRIOR, messages=messages, max_iter=ITERATIONS, tol=0).x)
            times = time.perf_counter() - wall, time.process_time() - cpu
            rmse = np.median(np.sqrt(np.mean((estimate - x) ** 2, axis=1)))
            if not rmse < 1.1 * reference:
                raise WrongAnswer(f"{degrees}, {messages}: the RMSE is {rmse:.3f}, against {reference}")
            figures = f"{rmse:.3f}", str(reference), *(f"{1e3 * t / len(x):.4g}" for t in times)
            rows.append([str(degrees), messages, *figures])
    print(f"n = {N}, {ITERATIONS} iterations, {len(x)} signals, on {xp.__name__}\n")
    print(table(["matrix", "messages", "RMSE", "reference", "ms a signal", "CPU ms a signal"], rows))


if __name__ == "__main__":
    main()
