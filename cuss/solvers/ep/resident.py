"""Launching all of EP as one kernel, where a signal's covariance fits in shared memory or the cache."""

from dataclasses import replace
from typing import Any

from cuss.device import Array, Compiled, Kernel, namespace, real_dtype, shared_memory_limit
from cuss.solvers.amp import on_cpu
from cuss.solvers.amp.state import Iterate, Model, empty_result, outputs
from cuss.solvers.ep.gaussian import jitter
from cuss.solvers.problem import Problem
from cuss.solvers.result import Result

_KERNEL = Kernel("ep", "ep")
_MOST_THREADS = 256
_REDUCTION_BYTES = 256
_MOST_CPU_ROWS = 64
_MOST_CPU_ENTRIES = 1 << 16


def fits(model: Model) -> bool:
    return _shared_bytes(model) + _REDUCTION_BYTES <= shared_memory_limit()


def cpu_kernel(problem: Problem, model: Model) -> Compiled | None:
    rows, n = model.B.shape
    if rows > _MOST_CPU_ROWS or model.measurements * n > _MOST_CPU_ENTRIES:
        return None
    kernel = problem.compiled(on_cpu.KERNEL[problem.dtype, len(model.prior.variances), True])
    return kernel and kernel.bind(**_own_arguments(model))


def on_cuda(model: Model) -> Iterate:
    xp, n = namespace(model.gains), model.B.shape[1]
    matrix = xp.ascontiguousarray(model.B)
    settings = model.kernel_arguments() | _own_arguments(model)
    settings |= {"matrix": matrix, "transposed": xp.ascontiguousarray(matrix.T)}
    kernel = _KERNEL[model.B.dtype, len(model.prior.variances)]
    threads = min(_MOST_THREADS, -(-n // 32) * 32)

    def iterate(b: Array, table: Array) -> Result:
        out, measured = empty_result(xp, len(b), n, b.dtype), xp.ascontiguousarray(b)
        kernel(
            len(b), threads, _shared_bytes(model), measured=measured, table=table, **outputs(out), **settings
        )
        return replace(out, noise_var=table[0])

    return iterate


def _own_arguments(model: Model) -> dict[str, Any]:
    power = namespace(model.gains).zeros(model.B.shape[1], model.gains.dtype) + model.prior.power[:, 0]
    return {"power": power, "jitter": jitter(model.gains.dtype)}


def _shared_bytes(model: Model) -> int:
    (rows, n), dtype = model.B.shape, model.B.dtype
    return (rows * (rows | 1) + 2 * rows + 3 * n) * dtype.itemsize + 2 * n * real_dtype(dtype).itemsize
