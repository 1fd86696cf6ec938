"""The problem that every benchmark solves: activity detection with Gaussian pilots, in complex64."""

from dataclasses import dataclass, replace

import numpy as np

from cuss.device import Array, Backend, namespace

SPARSITY = 0.1
NOISE_VAR = 0.1
_SAMPLE = 2000


@dataclass(frozen=True)
class Case:
    A: Array
    y: Array
    truth: np.ndarray
    """The first signals, on the host. Answers are checked on these."""

    @classmethod
    def draw(cls, m: int, n: int, signals: int, xp: Backend) -> "Case":
        rng = np.random.default_rng(0)

        def normal(rows: int, columns: int) -> np.ndarray:
            return rng.standard_normal((rows, 2 * columns), np.float32).view(np.complex64) * 0.5**0.5

        A, y = normal(m, n), np.empty((signals, m), np.complex64)
        for start in range(0, signals, _SAMPLE):
            count = min(_SAMPLE, signals - start)
            x = normal(count, n) * (rng.random((count, n), np.float32) < SPARSITY)
            y[start : start + count] = x @ A.T + NOISE_VAR**0.5 * normal(count, m)
            if start == 0:
                truth = x
        return cls(xp.asarray(A), xp.asarray(y), truth)

    @property
    def sample(self) -> "Case":
        """The signals whose truth is kept."""
        return replace(self, y=self.y[: len(self.truth)])

    @property
    def device(self) -> str:
        return "cpu" if namespace(self.y) is np else "cuda"

    @property
    def size(self) -> str:
        return "{} x {}".format(*self.A.shape)
