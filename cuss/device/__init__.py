"""Where arrays live and code runs: NumPy and compiled kernels on the host, or CuPy on a CUDA device."""

from cuss.device.arrays import (
    Array,
    as_array,
    fft_module,
    is_sparse,
    like,
    namespace,
    parts_of,
    real_dtype,
    to_backend,
    to_host,
)
from cuss.device.backend import Backend, cuda_problem, free_bytes, resolve, select
from cuss.device.cpu import Compiled
from cuss.device.launch import Kernel, multiprocessors, shared_memory_limit

__all__ = [
    "Array",
    "Backend",
    "Compiled",
    "Kernel",
    "as_array",
    "cuda_problem",
    "fft_module",
    "free_bytes",
    "is_sparse",
    "like",
    "multiprocessors",
    "namespace",
    "parts_of",
    "real_dtype",
    "resolve",
    "select",
    "shared_memory_limit",
    "to_backend",
    "to_host",
]
