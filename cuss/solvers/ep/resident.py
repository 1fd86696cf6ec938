"""Launching all of EP as one kernel, where a signal's covariance fits in shared memory or the cache."""

from dataclasses import replace
from typing import Any

import numpy as np

from cuss.device import Array, Compiled, Kernel, namespace, real_dtype, shared_memory_limit
from cuss.solvers.amp import on_cpu
from cuss.solvers.amp.state import Iterate, Model, empty_result, outputs
from cuss.solvers.ep.gaussian import jitter
from cuss.solvers.problem import Problem
from cuss.solvers.result import Result

_KERNEL = Kernel("ep", "ep")
_MOST_THREADS = 256
_REDUCTION_BYTES = 256
_MOST_OUTER_BYTES = 8 << 20
"""The CPU kernel reads this table twice in an iteration. Beyond it, NumPy and BLAS are as fast."""


def fits(model: Model) -> bool:
    return _shared_bytes(model) + _REDUCTION_BYTES <= shared_memory_limit()


def cpu_kernel(problem: Problem, model: Model) -> Compiled | None:
    (rows, n), real = model.B.shape, model.gains.dtype
    if max(rows * rows // 2, model.measurements) * n * problem.dtype.itemsize > _MOST_OUTER_BYTES:
        return None

    def outer_products() -> list[np.ndarray] | None:
        i, k = np.tril_indices(rows)
        parts = (model.B[i] * model.B.conj()[k])[..., None].view(real)
        return on_cpu.laid_out(parts.transpose(0, 2, 1).reshape(-1, n))

    kernel = on_cpu.resident(problem, model, ep=True)
    if not kernel or not (outer := problem.once("outer products", outer_products)):
        return None
    return kernel.bind(outer_forward=outer[0], outer_backward=outer[1], **_own_arguments(model))


def on_cuda(model: Model) -> Iterate:
    xp, n = namespace(model.gains), model.B.shape[1]
    settings = model.kernel_arguments() | _own_arguments(model)
    settings |= {"matrix": xp.ascontiguousarray(model.B), "transposed": xp.ascontiguousarray(model.B.T)}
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
