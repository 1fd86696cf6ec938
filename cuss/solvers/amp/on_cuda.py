"""Launching all of AMP as one GPU kernel, where the matrix fits in shared memory."""

import functools
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cuss.device import Array, Kernel, multiprocessors, namespace, shared_memory_limit
from cuss.solvers.amp.state import Iterate, Model, empty_result, outputs
from cuss.solvers.result import Result

_RESIDENT = Kernel("amp_resident", "amp_resident")
_LEAST_RESIDENT_WARPS = 2


class _Layout(NamedTuple):
    """How `amp_resident` uses shared memory."""

    team: int
    matrix_bytes: int
    warp_bytes: int
    warps: int


def resident(model: Model) -> Iterate | None:
    layout = _resident_layout(model)
    return functools.partial(_resident, model, model.kernel_arguments(), layout) if layout else None


def _resident_layout(model: Model) -> _Layout | None:
    if not isinstance(model.B, namespace(model.gains).ndarray):
        return None
    (rows, n), size = model.B.shape, model.B.dtype.itemsize
    team = 4 if n <= 64 else 16
    padded_rows, padded_n = _round_up(rows, team), _round_up(n, team)
    matrix_bytes = padded_rows * (padded_n + 1) * size
    warp_bytes = 32 // team * (padded_n + n + padded_rows + 2 * rows) * size
    warps = min(most_threads(model) // 32, (shared_memory_limit() - matrix_bytes) // warp_bytes)
    return _Layout(team, matrix_bytes, warp_bytes, warps) if warps >= _LEAST_RESIDENT_WARPS else None


def _resident(model: Model, settings: dict[str, Any], layout: _Layout, b: Array, table: Array) -> Result:
    count, xp = len(b), namespace(b)
    out = empty_result(xp, count, model.B.shape[1], b.dtype)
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
        **outputs(out),
        **settings,
    )
    return replace(out, noise_var=table[0])


def most_threads(model: Model) -> int:
    """The kernels' launch bound, which leaves double precision twice the registers."""
    return 512 if model.gains.dtype == np.float32 else 256


def _round_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple
