"""The kinds of matrix that people bring."""

import numpy as np
from scipy import sparse


def _conditioned(rng, m, n, ratio):
    U, _, V = np.linalg.svd(rng.standard_normal((m, n)), full_matrices=False)
    return U * np.geomspace(1, 1 / ratio, m) @ V


def _few_ones_per_column(rng, m, n):
    return sparse.csr_array(rng.random((m, n)).argsort(axis=0) < 8)


AWKWARD = {
    "gaussian": lambda rng, m, n: rng.standard_normal((m, n)),
    "complex": lambda rng, m, n: rng.standard_normal((m, n)) + 1j * rng.standard_normal((m, n)),
    "zero-one": lambda rng, m, n: rng.integers(2, size=(m, n), dtype=np.uint8),
    "large-mean": lambda rng, m, n: rng.standard_normal((m, n)) + 10,
    "condition-100": lambda rng, m, n: _conditioned(rng, m, n, 1e2),
    "condition-1e6": lambda rng, m, n: _conditioned(rng, m, n, 1e6),
    "rank-deficient": lambda rng, m, n: (
        rng.standard_normal((m, 3 * m // 4)) @ rng.standard_normal((3 * m // 4, n))
    ),
    "sparse": _few_ones_per_column,
    "tall": lambda rng, m, n: rng.standard_normal((n, m)),
    "uneven-rows": lambda rng, m, n: rng.standard_normal((m, n)) * np.geomspace(1e-3, 1e3, m)[:, None],
    "uneven-columns": lambda rng, m, n: rng.standard_normal((m, n)) * np.geomspace(1e-3, 1e3, n),
}


def relative_errors(estimate, x):
    x = x.astype(complex)
    return np.linalg.norm(estimate - x, axis=-1) / np.linalg.norm(x, axis=-1)
