"""AMP between the products of a library, for a large or sparse matrix or an operator, on either processor."""

import functools
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from cuss.device import Array, Kernel, namespace
from cuss.matrices.operator import apply
from cuss.solvers.amp.conditioning import Conditioned
from cuss.solvers.amp.on_cuda import most_threads
from cuss.solvers.amp.state import Iterate, Model, empty_result, outputs
from cuss.solvers.problem import Problem
from cuss.solvers.result import RUNNING, Result

_KERNEL = Kernel("amp_streaming", "amp_streaming")
_ITERATIONS_PER_SYNC = 16
_CACHED_ENTRIES = 1 << 18
_SIGNALS_PER_READING = 32
"""A product with a dense matrix needs so many signals to hide the reading of the matrix."""


def on_cuda(problem: Problem, system: Conditioned, model: Model) -> Iterate:
    kernel, settings = _KERNEL[problem.dtype, len(model.prior.variances)], model.kernel_arguments()
    threads = min(most_threads(model), 32 * (model.B.shape[1] // 128 + 1))

    def launch(**arguments: Array) -> None:
        kernel(arguments["signals"], threads, **arguments, **settings)

    return functools.partial(_iterate, system, model, launch, _ITERATIONS_PER_SYNC)


def on_cpu(problem: Problem, system: Conditioned, model: Model) -> Iterate | None:
    if not (kernel := problem.compiled(_KERNEL[problem.dtype, len(model.prior.variances)])):
        return None
    launch = functools.partial(kernel.bind(**model.kernel_arguments()), 1)
    return functools.partial(_iterate, system, model, launch, model.period)


def piece_sizes(model: Model) -> range:
    """How many signals a CPU core should take at a time: few enough for its cache, if the matrix allows."""
    least = _SIGNALS_PER_READING if isinstance(model.B, np.ndarray) else 1
    return range(least, max(4 * least, _CACHED_ENTRIES // model.B.shape[1]))


def _iterate(
    system: Conditioned, model: Model, launch: Callable[..., None], stride: int, b: Array, table: Array
) -> Result:
    """The host looks every `stride` iterations, and drops the signals that have stopped."""
    xp, n = namespace(b), model.B.shape[1]
    out, noise = empty_result(xp, len(b), n, b.dtype), xp.empty(len(b), table.dtype)
    signals = xp.arange(len(b))
    live = outputs(empty_result(xp, len(b), n, b.dtype)) | {
        "measured": xp.ascontiguousarray(b),
        "s": xp.zeros(b.shape, b.dtype),
        "damped": xp.zeros((len(b), n), b.dtype),
        "blown_up": xp.zeros(len(b), np.bool_),
    }
    live["status"].fill(RUNNING)
    iteration = 0
    while count := len(signals):
        for _ in range(min(stride, model.max_iter - iteration)):
            fit = apply(model.B, live["estimate"]) if iteration else xp.zeros(b.shape, b.dtype)
            iteration += 1
            shared = {"iteration": iteration, "table": table, "signals": count, **live}
            launch(adjoint=False, product=fit, **shared)
            launch(adjoint=True, product=apply(system.adjoint, live["s"]), **shared)
        stopped = live["status"] != RUNNING
        if len(done := xp.flatnonzero(stopped)):
            for name, values in outputs(out).items():
                values[signals[done]] = live[name][done]
            noise[signals[done]] = table[0, done]
            keep = xp.flatnonzero(~stopped)
            signals, table = signals[keep], xp.ascontiguousarray(table[:, keep])
            live = {name: values[keep] for name, values in live.items()}
    return replace(out, noise_var=noise)
