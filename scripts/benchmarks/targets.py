"""What a GPU should reach, beside what this device does. The targets were set for an H100."""

from collections.abc import Iterator
from functools import partial

from cuss import theory
from cuss.matrices.protograph import Protograph
from scripts.benchmarks import amp, csbp, thresholds, training
from scripts.benchmarks.case import Case
from scripts.benchmarks.measure import best_seconds, figure, table
from scripts.benchmarks.race import missing

_FLOOR = 0.14e-6
"""Seconds for the arithmetic alone of 50 iterations at 60 x 200 in complex64, at an H100's peak rate."""


def at_least(what: str, value: float, target: float) -> list[str]:
    return [what, figure(value), f"at least {target}", "yes" if value >= target else "no"]


def at_most(what: str, value: float, target: float) -> list[str]:
    return [what, figure(value), f"at most {target}", "yes" if value <= target else "no"]


def amp_rows(tiny: bool) -> Iterator[list[str]]:
    for (m, n), target in {(12, 40): 10, (60, 200): 3}.items():
        case = Case.draw(m, n, 2 if tiny else 1_000_000, "complex64")
        amp.checked_error(case)
        ours, plain = partial(amp.ours(case), case.y), partial(amp.textbook(case), case.y, amp.ITERATIONS)
        seconds = best_seconds({"cuss": ours, "plain": plain})
        what = f"amp, {m} x {n}, {len(case.y):,} signals"
        yield at_least(f"{what}: speed-up on plain arrays", seconds["plain"] / seconds["cuss"], target)
    yield at_most(f"{what}: time over the arithmetic floor", seconds["cuss"] / len(case.y) / _FLOOR, 3)


def rows(tiny: bool) -> Iterator[list[str]]:
    yield from amp_rows(tiny)

    x = csbp.signals(1, n=28) if tiny else csbp.signals(64)
    _, wall, _ = csbp.measure((7, 14), "density", x, 1 if tiny else csbp.ITERATIONS)
    yield at_most("CSBP on (7, 14): ms a signal", 1e3 * wall / len(x), 7)

    theory.lm2_threshold(Protograph.regular(4, 8))  # compiles the kernel
    graphs, expected = ([Protograph.regular(4, 8)], [0.20889]) if tiny else thresholds.FIGURE_5
    yield at_most("The coupling paper's Figure 5: s", thresholds.measure(graphs, expected)[0].wall, 1)

    what = "A training step, 12 x 40: speed-up on eager torch"
    if problem := missing("torch"):
        yield [what, f"skipped: {problem}", "at least 3", ""]
    else:
        (ours, _), (eager, _) = training.step_seconds(12, 40, 4 if tiny else 400)
        yield at_least(what, eager / ours, 3)


def report(tiny: bool = False) -> str:
    return table(["what", "measured", "target", "met"], list(rows(tiny)))
