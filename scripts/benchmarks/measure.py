"""Timing, peak memory and tables. The device is that of `CUSS_DEVICE`, which `--device` sets."""

import time
import tracemalloc
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from cuss.device import compiler, resolve, select
from cuss.device.threads import cores
from cuss.solvers.result import Result


class WrongAnswer(Exception):
    """A method's answer is not good enough for its time to mean anything."""


class Timing(NamedTuple):
    result: Any
    wall: float
    cpu: float


def timed(run: Callable[..., Any], *arguments: Any, **keywords: Any) -> Timing:
    """Call `run` once, and wait for the device."""
    xp = select()
    wait = (lambda: None) if xp is np else xp.cuda.Device().synchronize
    wait()
    wall, cpu = time.perf_counter(), time.process_time()
    result = run(*arguments, **keywords)
    wait()
    return Timing(result, time.perf_counter() - wall, time.process_time() - cpu)


def best_seconds(runs: dict[str, Callable[[], Any]], turns: int = 3) -> dict[str, float]:
    """The least wall time of each. They take turns, so that a busy spell of the machine falls on all.

    A run of over half a second gets two turns only: the first may have paid for fresh memory.
    """
    best: dict[str, float] = {}
    for turn in range(turns):
        for name, run in runs.items():
            if turn < 2 or best[name] < 0.5:
                _settle()
                best[name] = min(timed(run).wall, best.get(name, np.inf))
    return best


def _settle() -> None:
    """Wait for the last method's idle threads to stop spinning, or they would slow the next one."""
    for _ in range(30):
        start = time.process_time()
        time.sleep(0.01)
        if time.process_time() - start < 0.002:
            return


def extra_bytes(solve: Callable[[], Result]) -> int:
    """The most memory that `solve` holds on the device, less what it returns."""
    if (xp := select()) is np:
        tracemalloc.start()
        result = solve()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    else:
        # The pool gives nothing back unasked, so its size is a high-water mark.
        pool = xp.get_default_memory_pool()
        pool.free_all_blocks()
        before = pool.total_bytes()
        result = solve()
        peak = pool.total_bytes() - before
    return peak - sum(array.nbytes for array in vars(result).values() if array is not None)


def machine() -> str:
    if (xp := select()) is np:
        threads, toolchain = cores(), resolve() == "cpu" and compiler.current()
        kernels = f"kernels for {toolchain}" if toolchain and not toolchain.problem else "no kernels"
        return f"{threads} CPU thread{'s' * (threads > 1)}, NumPy {np.__version__}, {kernels}"
    name = xp.cuda.runtime.getDeviceProperties(xp.cuda.Device().id)["name"].decode()
    return f"{name}, CuPy {xp.__version__}"


def figure(value: float) -> str:
    """Two or three digits, with no exponent."""
    return f"{float(f'{value:.3g}'):,.0f}" if value >= 10 else f"{value:.2g}" if value < 1 else f"{value:.1f}"


def table(header: list[str], rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = [header, ["-" * width for width in widths], *rows]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
