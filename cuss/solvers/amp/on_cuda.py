"""Launching AMP on the GPU: in one kernel if the matrix fits in shared memory, else between products."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from cuss.device import Array, Kernel, multiprocessors, namespace, real_dtype, shared_memory_limit
from cuss.matrices.operator import adjoint, apply
from cuss.solvers.amp.state import Model
from cuss.solvers.result import RUNNING, Result

_RESIDENT = Kernel("amp_resident", "amp_resident")
_STREAMING = Kernel("amp_streaming", "amp_streaming")
_LEAST_RESIDENT_WARPS = 2
_ITERATIONS_PER_SYNC = 16


class _Layout(NamedTuple):
    """How `amp_resident` uses shared memory."""

    team: int
    matrix_bytes: int
    warp_bytes: int
    warps: int


def prepare(model: Model) -> Callable[[Array, Array], Result]:
    """A function from `b` and the first table of per-signal numbers to the result."""
    settings = kernel_settings(model)
    if layout := _resident_layout(model):
        return lambda b, table: _resident(model, settings, layout, b, table)
    backward = adjoint(model.B)
    return lambda b, table: _streaming(model, settings, backward, b, table)


def _resident_layout(model: Model) -> _Layout | None:
    if not isinstance(model.B, namespace(model.gains).ndarray):
        return None
    (rows, n), size = model.B.shape, model.B.dtype.itemsize
    team = 4 if n <= 64 else 16
    padded_rows, padded_n = _round_up(rows, team), _round_up(n, team)
    matrix_bytes = padded_rows * (padded_n + 1) * size
    warp_bytes = 32 // team * (padded_n + n + padded_rows + 2 * rows) * size
    warps = min(_most_threads(model) // 32, (shared_memory_limit() - matrix_bytes) // warp_bytes)
    return _Layout(team, matrix_bytes, warp_bytes, warps) if warps >= _LEAST_RESIDENT_WARPS else None


def _resident(model: Model, settings: dict[str, Any], layout: _Layout, b: Array, table: Array) -> Result:
    count, xp = len(b), namespace(b)
    out = kernel_outputs(b, model.B.shape[1])
    # A small batch is spread over the multiprocessors, and a large one fills each of them.
    warps_wanted = -(-count * layout.team // 32)
    warps = max(1, min(layout.warps, -(-warps_wanted // multiprocessors())))
    shared_bytes = layout.matrix_bytes + warps * layout.warp_bytes
    blocks = min(-(-warps_wanted // warps), multiprocessors() * (shared_memory_limit() // shared_bytes))
    _RESIDENT[b.dtype, len(model.prior.variances), layout.team](
        blocks,
        32 * warps,
        shared_bytes,
        matrix=model.B,
        measured=xp.ascontiguousarray(b),
        table=table,
        signals=count,
        queue=xp.zeros(1, np.int32),
        **out,
        **settings,
    )
    return as_result(out, table[0])


def _streaming(model: Model, settings: dict[str, Any], backward: Array, b: Array, table: Array) -> Result:
    xp, n = namespace(b), model.B.shape[1]
    kernel = _STREAMING[b.dtype, len(model.prior.variances)]
    threads = min(_most_threads(model), _round_up(n // 4 + 1, 32))
    out, noise = kernel_outputs(b, n), xp.empty(len(b), table.dtype)
    signals = xp.arange(len(b))
    live = kernel_outputs(b, n) | {
        "measured": xp.ascontiguousarray(b),
        "s": xp.zeros(b.shape, b.dtype),
        "damped": xp.zeros((len(b), n), b.dtype),
        "blown_up": xp.zeros(len(b), np.bool_),
    }
    live["estimate"].fill(0)
    live["status"].fill(RUNNING)
    iteration = 0
    while count := len(signals):
        for _ in range(min(_ITERATIONS_PER_SYNC, model.max_iter - iteration)):
            iteration += 1
            shared = {"iteration": iteration, "table": table, "signals": count, **live, **settings}
            kernel(count, threads, adjoint=False, product=apply(model.B, live["estimate"]), **shared)
            kernel(count, threads, adjoint=True, product=apply(backward, live["s"]), **shared)
        stopped = live["status"] != RUNNING
        if len(done := xp.flatnonzero(stopped)):
            for name, values in out.items():
                values[signals[done]] = live[name][done]
            noise[signals[done]] = table[0, done]
            keep = xp.flatnonzero(~stopped)
            signals, table = signals[keep], xp.ascontiguousarray(table[:, keep])
            live = {name: values[keep] for name, values in live.items()}
    return as_result(out, noise)


def kernel_settings(model: Model) -> dict[str, Any]:
    """The arguments from which both kernels build their `Model`."""
    xp, prior = namespace(model.gains), model.prior
    rows, n = model.B.shape
    per_entry = [xp.broadcast_to(part, (len(part), n, 1)) for part in (prior.log_weights, prior.variances)]
    as_they_are = {k: value for k, value in vars(model).items() if k not in ("B", "prior", "learn_prior")}
    return as_they_are | {
        "prior": None if model.learn_prior else xp.ascontiguousarray(xp.concatenate(per_entry)),
        "rows": rows,
        "n": n,
        "group_size": prior.group_size if prior.p_group < 1 else 0,
        "group_log_odds": prior.group_log_odds,
    }


def kernel_outputs(b: Array, n: int) -> dict[str, Array]:
    xp, count, real = namespace(b), len(b), real_dtype(b.dtype)
    return {
        "estimate": xp.empty((count, n), b.dtype),
        "status": xp.empty(count, np.int8),
        "iterations": xp.empty(count, np.int32),
        "variance": xp.empty((count, n), real),
        "activity": xp.empty((count, n), real),
    }


def as_result(out: dict[str, Array], noise: Array) -> Result:
    return Result(
        out["estimate"], out["status"], out["iterations"], out["variance"], out["activity"], noise_var=noise
    )


def _most_threads(model: Model) -> int:
    """The kernels' launch bound, which leaves double precision twice the registers."""
    return 512 if model.gains.dtype == np.float32 else 256


def _round_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple
