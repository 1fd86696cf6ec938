"""Launching all of AMP or EP as one CPU kernel, with a signal in each lane, where the matrix is small."""

from dataclasses import replace

import numpy as np

from cuss.device import Compiled, Kernel, parts_of, real_dtype
from cuss.priors.mixture import Mixture
from cuss.solvers.amp import units
from cuss.solvers.amp.conditioning import Conditioned
from cuss.solvers.amp.state import Model, Plan, empty_result, outputs
from cuss.solvers.problem import Problem, Progress
from cuss.solvers.result import Result

_KERNEL = Kernel("amp_resident", "amp_resident")
_LAY_OUT = Kernel("product", "lay_out")
_MOST_PRODUCT_BYTES = 1 << 19
"""A lone signal costs as much as a full register of them. Up to here that still beats calling BLAS."""
_MOST_SHARED_BYTES = 1 << 24
"""The limit for a batch that fills the lanes. Beyond it, the matrix would not stay in the last cache."""
_SIGNALS_PER_THREAD = 16
_LEAST_ENTRIES_PER_THREAD = 1 << 14
"""Matrix entries times signals. Less is done before a thread has started."""


def amp_kernel(problem: Problem, model: Model, few: bool) -> Compiled | None:
    n, dtype = model.B.shape[1], problem.dtype
    work = model.measurements * n * dtype.itemsize * parts_of(dtype)
    if not isinstance(model.B, np.ndarray) or work > (_MOST_PRODUCT_BYTES if few else _MOST_SHARED_BYTES):
        return None
    kernel = resident(problem, model, ep=False)
    return kernel and kernel.bind(outer_forward=None, outer_backward=None, power=None, jitter=0.0)


def resident(problem: Problem, model: Model, ep: bool) -> Compiled | None:
    """The kernel, with its copies of `B`."""
    kernel = problem.compiled(_KERNEL[problem.dtype, len(model.prior.variances), ep])
    copies = kernel and problem.once((_LAY_OUT, model.textbook), lambda: laid_out(model.B))
    return kernel.bind(forward=copies[0], backward=copies[1]) if kernel and copies else None


def laid_out(matrix: np.ndarray) -> list[np.ndarray] | None:
    """A matrix and its adjoint as `kernels/cpu/product.h` reads them."""
    if not (lay_out := _LAY_OUT[matrix.dtype].on_cpu()):
        return None
    (rows, columns), planes = matrix.shape, 3 if matrix.dtype.kind == "c" else 1
    forward, backward = np.empty((2, planes * matrix.size), real_dtype(matrix.dtype))
    threads = 1 + (matrix.nbytes > _MOST_PRODUCT_BYTES)
    lay_out(
        threads,
        matrix=np.ascontiguousarray(matrix),
        rows=rows,
        columns=columns,
        forward=forward,
        backward=backward,
    )
    return [forward, backward]


def plan(kernel: Compiled, system: Conditioned, model: Model, law: Mixture | None, prior_unit: float) -> Plan:
    (rows, n), norms, start = model.B.shape, system.norms, model.prior
    kernel = kernel.bind(
        rotation=system.rotation,
        first_prior=np.concatenate([start.log_weights, start.variances]) if model.learn_prior else None,
        prior_unit=prior_unit,
        largest_norm=norms.max(),
        column_scale=units.column_scale(norms).astype(model.gains.dtype),
        **model.kernel_arguments(),
    )
    per_thread = max(_SIGNALS_PER_THREAD, _LEAST_ENTRIES_PER_THREAD // (rows * n))
    signal_bytes = 16 + (0 if norms.all() else 3 * n * model.B.dtype.itemsize)

    def run(problem: Problem, noise: np.ndarray | None, progress: Progress | None) -> Result:
        def solve(y: np.ndarray, part: slice, out: Result) -> None:
            given = None if noise is None else np.ascontiguousarray(noise[part])
            signals = {"measured": y, "noise": given, "signals": len(y), "noise_var": out.noise_var}
            kernel(-(-len(y) // per_thread), progress, **signals, **outputs(out))
            units.keep_prior(out, norms, law)

        count = len(problem.y)
        out = replace(empty_result(np, count, n, problem.dtype), noise_var=np.empty(count))
        result = problem.fill(out, solve, signal_bytes)
        return replace(result, noise_var=None) if model.textbook and noise is None else result

    return run
