"""Timing, peak memory and tables."""

import time
import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass

from cuss.device import Array, namespace
from cuss.solvers.result import Result
from scripts.benchmarks.case import Case


class WrongAnswer(Exception):
    """A method's answer is not good enough for its time to mean anything."""


@dataclass(frozen=True)
class Method:
    name: str
    run: Callable[[Case], object]
    iterations: float
    error: float


@dataclass(frozen=True)
class Comparison:
    """Methods whose answers have been checked. The first is ours."""

    title: str
    case: Case
    methods: list[Method]
    notes: list[str]


def speed_rows(comparison: Comparison, repeats: int) -> list[list[str]]:
    """Time the methods in turns, so that a busy spell of the machine falls on all of them."""
    case, methods = comparison.case, comparison.methods
    turns = [[_seconds(method.run, case) for method in methods] for _ in range(repeats)]
    best = [min(times) for times in zip(*turns, strict=True)]
    return [
        [
            f"{comparison.title}, {case.size}",
            method.name,
            f"{method.iterations:.0f}",
            f"{method.error:.3g}",
            f"{1e6 * seconds / len(case.y):.4g}",
            f"{seconds / best[0]:.1f}",
        ]
        for method, seconds in zip(methods, best, strict=True)
    ]


def extra_bytes(solve: Callable[[Case], Result], case: Case) -> int:
    """The most memory that `solve` holds on the case's device, less what it returns."""
    if case.device == "cpu":
        tracemalloc.start()
        result = solve(case)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    else:
        # The pool gives nothing back unasked, so its size is a high-water mark.
        pool = namespace(case.y).get_default_memory_pool()
        pool.free_all_blocks()
        before = pool.total_bytes()
        result = solve(case)
        peak = pool.total_bytes() - before
    return peak - sum(array.nbytes for array in vars(result).values() if array is not None)


def table(header: list[str], rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = [header, ["-" * width for width in widths], *rows]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def _seconds(run: Callable[[Case], object], case: Case) -> float:
    _wait(case.y)
    start = time.perf_counter()
    run(case)
    _wait(case.y)
    return time.perf_counter() - start


def _wait(array: Array) -> None:
    if cuda := getattr(namespace(array), "cuda", None):
        cuda.Device().synchronize()
