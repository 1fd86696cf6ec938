"""AMP for a large or sparse matrix or an operator, on either processor."""

import functools
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from cuss.device import Array, Compiled, Kernel, namespace, parts_of
from cuss.matrices.operator import apply
from cuss.solvers.amp.conditioning import Conditioned
from cuss.solvers.amp.on_cuda import most_threads
from cuss.solvers.amp.state import Iterate, Iteration, Model, empty_result, outputs
from cuss.solvers.problem import Problem
from cuss.solvers.result import RUNNING, Result

_KERNEL = Kernel("amp_streaming", "amp_streaming")
_ONE_PASS = Kernel("amp_streaming", "amp_one_pass")
_ITERATIONS_PER_SYNC = 16
_LEAST_COLUMNS = 64
"""A tile of `kernels/cpu/one_pass.h`, in the widest registers."""
_ROWS_PER_SHARE = 64
_MOST_SHARES = 32
_BYTES_PER_THREAD = 1 << 20
_CACHED_ENTRIES = 1 << 18
_SIGNALS_PER_READING = 32
"""A product with a dense matrix needs so many signals to hide the reading of the matrix."""


def on_cuda(problem: Problem, system: Conditioned, model: Model) -> Iterate:
    kernel, settings = _KERNEL[problem.dtype, len(model.prior.variances)], model.kernel_arguments()
    threads = min(most_threads(model), 32 * (model.B.shape[1] // 128 + 1))

    def launch(**arguments: Array) -> None:
        kernel(arguments["signals"], threads, **arguments, **settings)

    return functools.partial(_iterate, system, model, launch, _ITERATIONS_PER_SYNC)


def on_cpu(problem: Problem, system: Conditioned, model: Model) -> Iteration | None:
    n, dense = model.B.shape[1], isinstance(model.B, np.ndarray)
    one_pass = dense and is_few(problem) and n >= _LEAST_COLUMNS
    kernel = problem.compiled((_ONE_PASS if one_pass else _KERNEL)[problem.dtype, len(model.prior.variances)])
    if not kernel:
        return None
    kernel, held = kernel.bind(**model.kernel_arguments()), model.bytes_per_signal
    if one_pass:  # which spreads one piece over the cores by itself
        return Iteration(_in_one_pass(kernel, model), held, range(_SIGNALS_PER_READING, 1 << 30))
    iterate = functools.partial(_iterate, system, model, functools.partial(kernel, 1), model.period)
    least = _SIGNALS_PER_READING if dense else 1
    return Iteration(iterate, held, range(least, max(4 * least, _CACHED_ENTRIES // n)))


def _in_one_pass(kernel: Compiled, model: Model) -> Iterate:
    rows, n = model.B.shape
    shares = min(_MOST_SHARES, -(-rows // _ROWS_PER_SHARE))
    kernel = kernel.bind(matrix=np.ascontiguousarray(model.B), shares=shares)
    threads = min(shares, 1 + model.B.nbytes // _BYTES_PER_THREAD)
    parts = parts_of(model.B.dtype)

    def iterate(b: Array, table: Array) -> Result:
        out = empty_result(np, len(b), n, b.dtype)
        scratch = np.empty((shares + 1) * len(b) * parts * (parts * n + 64) + 64, table.dtype)
        own = {"scratch": scratch, "fits": np.empty(b.shape, b.dtype), "stopped": np.zeros(1, np.int32)}
        kernel(threads, table=table, signals=len(b), **own, **_vectors(b, out))
        return replace(out, noise_var=table[0])

    return iterate


def is_few(problem: Problem) -> bool:
    """Whether reading a dense matrix would cost the batch more than computing with it."""
    return problem.device == "cpu" and 0 < len(problem.y) <= _SIGNALS_PER_READING


def _vectors(b: Array, out: Result) -> dict[str, Array]:
    """All that the kernels hold for each signal, before the first iteration."""
    xp = namespace(b)
    out.x.fill(0)
    out.status.fill(RUNNING)
    return outputs(out) | {
        "measured": xp.ascontiguousarray(b),
        "s": xp.zeros(b.shape, b.dtype),
        "damped": xp.zeros(out.x.shape, b.dtype),
        "blown_up": xp.zeros(len(b), np.bool_),
    }


def _iterate(
    system: Conditioned, model: Model, launch: Callable[..., None], stride: int, b: Array, table: Array
) -> Result:
    """The host looks every `stride` iterations, and drops the signals that have stopped."""
    xp, n = namespace(b), model.B.shape[1]
    out, noise = empty_result(xp, len(b), n, b.dtype), xp.empty(len(b), table.dtype)
    signals = xp.arange(len(b))
    live = _vectors(b, empty_result(xp, len(b), n, b.dtype))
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
