"""Running a sweep: finding what the file lacks, handing it out, and storing what comes back."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias

from cuss.device import resolve
from cuss.io.atomic import PathLike
from cuss.sweep import specification, tasks
from cuss.sweep.executors import Executor, Task, executor
from cuss.sweep.point import Point, content_hash
from cuss.sweep.specification import Budget, context
from cuss.sweep.store import Store, StoredPoint, opened
from cuss.sweep.table import Table, load

Progress: TypeAlias = Callable[[int, int], object]
"""Called with the trials that this run has computed, and the number that it expects to compute in all."""


def run(
    source: PathLike | Mapping[str, Any],
    output: PathLike,
    *,
    device: str | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> Table:
    """Compute whatever `output` lacks of a sweep, and return its table.

    Args:
        source: A TOML file, or a dictionary of the same form.
        output: The results file. It is created, resumed or added to.
        device: "auto", "cuda", "cpu" or "numpy", for this process or for each worker.
        scheduler: The address of a `dask.distributed` scheduler whose workers do the work.
        progress: Called with the trials computed so far, and the number expected in all.
    """
    # The checks run on this CPU, and should not build kernels that the work will not use.
    checking = "cpu" if scheduler is None and resolve(device) == "cpu" else "numpy"
    sweep = specification.read(source)
    with context("the sweep" if isinstance(source, Mapping) else str(source)):
        measurements = _check(sweep.points, checking)
    stored = [
        StoredPoint(p.key, p.labels(), sweep.axes, m) for p, m in zip(sweep.points, measurements, strict=True)
    ]
    with executor(scheduler, device) as workers, opened(output, write=True) as store:
        missing = {point.key: _missing(store, point, sweep.budget) for point in sweep.points}
        store.begin(sweep.text, stored)
        meter = _Meter(progress, missing)
        _dispatch([_plan(store, point, sweep.budget, device, meter) for point in sweep.points], workers)
    return load(output)


def _check(points: list[Point], device: str) -> list[int]:
    """Try every matrix with a signal, and every solver with every signal. Returns each point's `m`."""
    rows: dict[str, int] = {}
    tried = set()
    measurements = []
    for point in points:
        matrix = content_hash([point.matrix, point.n])
        pairing = content_hash([point.signal, point.solver, point.matrix.selected, point.noise_var > 0])
        if matrix not in rows or pairing not in tried:
            with context(f"{point.solver.selected} on {point.signal.selected} and {point.matrix.selected}"):
                rows[matrix] = tasks.check(point, device)
            tried.add(pairing)
        measurements.append(rows[matrix])
    return measurements


class _Meter:
    def __init__(self, progress: Progress | None, missing: dict[str, int]) -> None:
        self._progress, self._missing = progress, missing
        self._done, self._total = 0, sum(missing.values())
        self.advance("", 0)

    def advance(self, key: str, trials: int) -> None:
        self._done += trials
        if self._progress:
            self._progress(self._done, max(self._done, self._total))

    def settle(self, key: str, computed: int) -> None:
        """A point has handed out all its work, which may have been less than it lacked."""
        self._total += computed - self._missing[key]
        self.advance(key, 0)


def _missing(store: Store, point: Point, budget: Budget) -> int:
    blocks = () if store.is_new() else store.blocks(point.key)
    return max(0, budget.trials - sum(len(block.trials) for block in blocks))


def _plan(
    store: Store, point: Point, budget: Budget, device: str | None, meter: _Meter
) -> Iterator[Task | None]:
    """The tasks that a point still needs. None means that the next depends on one that is still out."""
    key = point.key
    if store.tuning(key) is None:
        yield Task(tasks.tune, (point, device), lambda tuning: store.set_tuning(key, tuning))
    while (tuning := store.tuning(key)) is None:
        yield None

    def keep(block: tasks.Block) -> None:
        store.add_block(key, block)
        meter.advance(key, len(block.trials))

    def stored(trials: range) -> tasks.Block | None:
        block = store.block(key, trials.start)
        return block if block and block.trials.stop >= trials.stop else None

    # Where a point may stop early, its blocks go one at a time, so that the stop falls in one place.
    may_stop = min(budget.max_failures, budget.max_errors) < float("inf")
    failures = errors = computed = 0
    for trials in point.blocks(budget.trials):
        if stored(trials) is None:
            computed += len(trials)
            yield Task(tasks.run_block, (point, tuning, trials, device), keep)
        if may_stop:
            while (block := stored(trials)) is None:
                yield None
            if block.tally.has_estimates:
                failures += len(block.trials) - int(block.tally.total("successes"))
            errors += int(block.tally.total("errors"))
            if failures >= budget.max_failures or errors >= budget.max_errors:
                break
    meter.settle(key, computed)


def _dispatch(plans: list[Iterator[Task | None]], workers: Executor) -> None:
    """Keep the workers busy, always with the earliest points that have something to hand out."""
    waiting = dict(enumerate(plans))
    while waiting or workers.pending:
        for index in list(waiting):
            if workers.full:
                break
            for task in waiting[index]:
                if task is None:
                    break
                workers.submit(task)
                if workers.full:
                    break
            else:
                del waiting[index]
        if workers.pending:
            workers.finish_one()
