"""Check the solvers' answers, time them against their baselines, and print Markdown tables.

A solver's benchmark is a module with `compare(case)`, which returns a `Comparison`, and `solve(case)`.
"""

import os

import click
import numpy as np

from cuss.device import Backend, select
from scripts.benchmarks import amp, lasso
from scripts.benchmarks.case import Case
from scripts.benchmarks.measure import WrongAnswer, extra_bytes, speed_rows, table

BENCHMARKS = {"amp": amp, "lasso": lasso}
SIZES = [(12, 40), (60, 200)]
MILLION = 1_000_000


@click.command()
@click.argument("solvers", nargs=-1, type=click.Choice(list(BENCHMARKS)))
@click.option("--device", type=click.Choice(["auto", "cuda", "cpu"]))
@click.option("--signals", type=click.IntRange(1), help="[default: 10,000 on a CPU, a million on a GPU]")
@click.option("--repeats", type=click.IntRange(1), default=3, show_default=True, help="The best one counts.")
@click.option("--memory", is_flag=True, help="Measure peak memory instead, by default for a million signals.")
def main(
    solvers: tuple[str, ...], device: str | None, signals: int | None, repeats: int, memory: bool
) -> None:
    """Benchmark SOLVERS, or all of them."""
    solvers = solvers or tuple(BENCHMARKS)
    try:
        xp = select(device)
    except ValueError as error:
        raise click.ClickException(str(error)) from None
    signals = signals or (MILLION if memory or xp is not np else 10_000)
    try:
        report = _memory(solvers, xp, signals) if memory else _speed(solvers, xp, signals, repeats)
    except WrongAnswer as error:
        raise click.ClickException(str(error)) from None
    click.echo(f"{signals:,} complex64 signals on {_machine(xp)}\n\n{report}")


def _speed(solvers: tuple[str, ...], xp: Backend, signals: int, repeats: int) -> str:
    cases = [Case.draw(m, n, signals, xp) for m, n in SIZES]
    comparisons = [BENCHMARKS[name].compare(case) for name in solvers for case in cases]
    rows = [row for comparison in comparisons for row in speed_rows(comparison, repeats)]
    notes = dict.fromkeys(note for comparison in comparisons for note in comparison.notes)
    header = ["problem", "method", "iterations", "error", "µs a signal", "time / first"]
    return "\n\n".join([table(header, rows), *notes])


def _memory(solvers: tuple[str, ...], xp: Backend, signals: int) -> str:
    case = Case.draw(*SIZES[-1], signals, xp)
    rows = [[name, case.size, f"{extra_bytes(BENCHMARKS[name].solve, case) / 1e6:.0f}"] for name in solvers]
    return table(["solver", "size", "peak MB beyond inputs and outputs"], rows)


def _machine(xp: Backend) -> str:
    if xp is np:
        return f"{os.cpu_count()} CPU cores, NumPy {np.__version__}"
    name = xp.cuda.runtime.getDeviceProperties(xp.cuda.Device().id)["name"].decode()
    return f"{name}, CuPy {xp.__version__}"


if __name__ == "__main__":
    main()
