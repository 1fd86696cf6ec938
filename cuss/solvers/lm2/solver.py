"""The public function: check the arguments, decode, and keep what the measurements support."""

import functools
from dataclasses import replace

import numpy as np

from cuss.device import Array, checks, namespace, to_backend, to_host
from cuss.matrices.operator import check_map
from cuss.matrices.prepared import Prepared
from cuss.solvers.lm2 import evidence, on_cpu, on_cuda, on_numpy, rounding
from cuss.solvers.lm2.method import Decode, Graph, Rules, Values
from cuss.solvers.problem import Problem, Progress
from cuss.solvers.result import Result, Status

_CACHED_NODES = 1 << 18
"""In a piece of a batch, so that the arrays of the final test stay in the cache."""


def lm2(
    H: Array,
    y: Array,
    peel: bool = False,
    *,
    erased: Array | None = None,
    max_iter: int | None = None,
    tol: float = 0.0,
    device: str | None = None,
    progress: Progress | None = None,
) -> Result:
    """Recover an exactly sparse `x` from `y = H x` by Luby and Mitzenmacher's second verification decoder.

    A measurement of zero verifies its variables as zero. Two measurements that imply the same value for a
    variable verify it. A measurement with one unverified variable verifies that one. Time is linear in the
    non-zeros of `H`, for bounded degrees. See section II-C of Kudekar and Pfister, "The effect of spatial
    coupling on compressive sensing".

    "Equal" follows the rounding error of each value, starting from the bits or printed digits of `y`. Values
    that the measurements do not bear out in the end are withdrawn, so noise, or repeated values on a matrix
    of ±1, leave much or all unverified. What leaves no trace in `y` cannot be noticed: values that cancel in
    all their measurements, or noise that another sparse `x` explains exactly.

    Args:
        H: `(m, n)`, real or complex, in sparse or dense storage, or as `cuss.prepare` returns it.
        y: `(..., m)`, without noise.
        peel: Let a variable use all its edges at once. That decodes more than the paper's messages, which
            are what density evolution predicts.
        erased: Booleans, `(m,)` or `(..., m)`: measurements to ignore. These may be NaN.
        max_iter: By default decoding goes on while anything changes.
        tol: The relative error of `y`, where that is more than its bits and digits show.
        device: "auto", "cuda", "cpu" or "numpy".
        progress: Called with the number of signals just finished.

    Returns:
        `verified` marks the entries that are known, and `x` is 0 elsewhere. `status` is CONVERGED if all
        are, else STALLED or MAX_ITER.
    """
    peel = checks.flag("peel", peel)
    limit = (
        evidence.NO_LIMIT
        if max_iter is None
        else min(checks.integer("max_iter", max_iter), evidence.NO_LIMIT)
    )
    tol = checks.real("tol", tol, most=1)
    problem, mask = _check(H, y, erased, device)
    dtype = np.result_type(problem.dtype, np.float64)
    graph, decode = problem.once("lm2", lambda: _set_up(problem, dtype))
    m, n = graph.shape

    def solve(piece: Array, rows: slice) -> Result:
        data, scale, discrete = rounding.read(to_backend(piece, np, dtype), mask[rows], tol)
        shape = (len(piece), n)
        values = Values(np.zeros(shape, dtype), np.zeros(shape), np.zeros(shape, bool))
        iterations = np.zeros(len(piece), np.int32)
        if len(piece):
            iterations = decode(data, values, Rules.PEEL if peel else Rules.MESSAGES, limit)
        cut_short = iterations == limit
        audit = evidence.Audit.of(graph, data, values)
        troubled = evidence.repair(graph, data, values, audit, decode, allowed=~cut_short)
        x = (values.x * scale / graph.column_scale).astype(problem.dtype)
        verified = evidence.supported(graph, data, values, audit, troubled, discrete) & np.isfinite(x)
        status = np.where(cut_short, Status.MAX_ITER, Status.STALLED).astype(np.int8)
        status[verified.all(axis=1)] = Status.CONVERGED
        return Result(np.where(verified, x, 0), status, iterations, verified=verified)

    node_bytes = 12 * dtype.itemsize * (m + n)
    if isinstance(decode, on_cpu.Decoder):
        sizes = range(1, 1 + max(1, _CACHED_NODES // (m + n)))
        return problem.run(solve, 10 * graph.rows.nnz + node_bytes, progress, sizes)
    return problem.run(solve, 64 * graph.rows.nnz + node_bytes, progress)


def _set_up(problem: Problem, dtype: np.dtype) -> tuple[Graph, Decode]:
    if kernel := problem.compiled(on_cpu.KERNEL[dtype]):
        graph = on_cpu.CompiledGraph.of(problem.A, dtype)
        return graph, on_cpu.Decoder(graph, kernel)
    graph = Graph.of(problem.A, dtype)
    if problem.xp is np:
        return graph, functools.partial(on_numpy.decode, graph)
    return graph, on_cuda.Decoder(graph, problem.xp)


def _check(H: Array, y: Array, erased: Array | None, device: str | None) -> tuple[Problem, np.ndarray]:
    """The problem with its erased measurements set to 0, and their mask `(signals, m)` on the host."""
    if erased is None:
        problem = Problem.check(H, y, device, "H")
        return problem, np.broadcast_to(False, problem.y.shape)
    H = H if isinstance(H, Prepared) else Prepared(check_map("H", H))
    m = H.shape[0]
    signals = checks.batch("y", y, m, f"H has {m} rows")
    mask = to_host(checks.batch("erased", erased, m, f"H has {m} rows"))
    if mask.dtype != bool:
        raise ValueError(f"erased is an array of {mask.dtype}; it must hold booleans")
    try:
        mask = np.broadcast_to(mask, signals.shape)
    except ValueError:
        needed = f"({m},) or that of y, {signals.shape}"
        raise ValueError(f"erased has shape {mask.shape}; it must be {needed}") from None
    xp = namespace(signals)
    filled = xp.where(to_backend(mask, xp), xp.zeros((), signals.dtype), signals)
    return replace(Problem.check(H, filled, device, "H"), template=y), mask.reshape(-1, m)
