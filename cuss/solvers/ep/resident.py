"""Launching all of EP as one kernel, where a signal's covariance matrix fits in shared memory."""

from collections.abc import Callable

from cuss.device import Array, Kernel, namespace, real_dtype, shared_memory_limit
from cuss.solvers.amp.on_cuda import as_result, kernel_outputs, kernel_settings
from cuss.solvers.amp.state import Model
from cuss.solvers.ep.gaussian import jitter
from cuss.solvers.result import Result

_KERNEL = Kernel("ep", "ep")
_MOST_THREADS = 256
_REDUCTION_BYTES = 256


def fits(model: Model) -> bool:
    return _shared_bytes(model) + _REDUCTION_BYTES <= shared_memory_limit()


def prepare(model: Model) -> Callable[[Array, Array], Result]:
    """A function from `b` and the first table of per-signal numbers to the result."""
    xp, n = namespace(model.gains), model.B.shape[1]
    matrix = xp.ascontiguousarray(model.B)
    settings = kernel_settings(model) | {
        "matrix": matrix,
        "transposed": xp.ascontiguousarray(matrix.T),
        "power": xp.zeros(n, model.gains.dtype) + model.prior.power[:, 0],
        "jitter": jitter(model.gains.dtype),
    }
    kernel = _KERNEL[model.B.dtype, len(model.prior.variances)]
    threads = min(_MOST_THREADS, -(-n // 32) * 32)

    def iterate(b: Array, table: Array) -> Result:
        out, measured = kernel_outputs(b, n), xp.ascontiguousarray(b)
        kernel(len(b), threads, _shared_bytes(model), measured=measured, table=table, **out, **settings)
        return as_result(out, table[0])

    return iterate


def _shared_bytes(model: Model) -> int:
    (rows, n), dtype = model.B.shape, model.B.dtype
    return (rows * (rows | 1) + 2 * rows + 3 * n) * dtype.itemsize + 2 * n * real_dtype(dtype).itemsize
