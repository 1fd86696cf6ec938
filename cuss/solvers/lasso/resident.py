"""The whole of a solve in one launch of `cpu/lasso_resident.cpp`, for a small matrix."""

import math

import numpy as np

from cuss.device import Compiled, Kernel, real_dtype
from cuss.solvers.lasso.method import BACKOFF, LEAST_LAM, Penalty, Stop, most_lam, rules
from cuss.solvers.lasso.system import System, model
from cuss.solvers.problem import Progress
from cuss.solvers.result import Result

KERNEL = Kernel("lasso_resident", "lasso_resident")
# A lone signal takes as long as full lanes do, and beyond these limits BLAS would be much quicker for it.
_MOST_ENTRIES = 1 << 18
_MOST_COLUMNS = 4096
_WORK_PER_THREAD = 1 << 16  # entries of the matrix times signals, which repay the start of a thread
_LEAST_SIGNALS_PER_THREAD = 16


def fits(shape: tuple[int, int]) -> bool:
    return math.prod(shape) <= _MOST_ENTRIES and shape[1] <= _MOST_COLUMNS


class Solver:
    """Its arguments are in the user's units, in which `unit` is the norm of the strongest column."""

    def __init__(
        self, kernel: Compiled, system: System, penalty: Penalty, unit: float, dtype: np.dtype
    ) -> None:
        assert system.rotation is not None
        self.dtype, self.penalty, self.n = dtype, penalty, len(penalty.weight)
        self.signals_per_thread = max(
            _LEAST_SIGNALS_PER_THREAD, _WORK_PER_THREAD // math.prod(system.B.shape)
        )
        self.kernel = kernel.bind(
            B=np.ascontiguousarray(system.B, dtype),
            rotation=np.ascontiguousarray(system.rotation, np.result_type(dtype, float)).view(float),
            y_length=len(system.rotation),
            x_unit=penalty.weight.astype(float) / unit,
            unit=unit,
            least_lam=LEAST_LAM,
            most_lam=most_lam(len(system.rotation), self.n),
            constrained=penalty.constrained,
            backoff=BACKOFF,
            **model(system, penalty),
        )
        self._latest: tuple[Stop, Compiled] | None = None

    def __call__(self, y: np.ndarray, lam: np.ndarray, group_lam: np.ndarray, stop: Stop) -> Result:
        out = self.empty(len(y))
        self.fill(y, lam, group_lam, stop, out)
        return out

    def empty(self, count: int) -> Result:
        return Result(
            np.empty((count, self.n), self.dtype), np.empty(count, np.int8), np.empty(count, np.int32)
        )

    def fill(
        self,
        y: np.ndarray,
        lam: np.ndarray,
        group_lam: np.ndarray,
        stop: Stop,
        out: Result,
        progress: Progress | None = None,
    ) -> None:
        self._stopping_by(stop)(
            -(-len(y) // self.signals_per_thread),
            progress,
            y=y,
            lam=np.ascontiguousarray(lam),
            group_lam=np.ascontiguousarray(group_lam),
            count=len(y),
            x=out.x,
            status=out.status,
            iterations=out.iterations,
        )

    def _stopping_by(self, stop: Stop) -> Compiled:
        """A stream of signals keeps to one rule, which is so bound once."""
        latest = self._latest
        if latest is None or latest[0] != stop:
            constants = rules(self.penalty, stop, real_dtype(self.dtype))
            latest = self._latest = stop, self.kernel.bind(rules=constants, round=stop.round, last=stop.last)
        return latest[1]
