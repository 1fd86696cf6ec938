"""Narrowing the bracket of a threshold.

Evolution crawls near the threshold, so bisection can wait for ever on one value. Here several values run
at once, and a round ends as soon as the finished ones have narrowed the bracket enough. Some value is
always far from the threshold, and a run that has not finished moves neither end.
"""

import functools
from collections.abc import Sequence

import numpy as np

from cuss.device import Backend
from cuss.theory.chain import easier, find_chains, harder
from cuss.theory.evolution import Run, advance, stride
from cuss.theory.graph import Graph, has_floor, reduced
from cuss.theory.stability import contracts, stability_limit

_WINDOW, _SHORTENED = 5, 8  # lengths of a chain's first bounds, in spans
_WORK = 5_000_000_000


def default_iterations(graph: Graph) -> int:
    """About two minutes of NumPy, whatever the size."""
    return max(1000, _WORK // (graph.terms + 2500))


class Search:
    """The bracket of one base matrix, to be narrowed to `width`, or until it holds none of `values`."""

    def __init__(
        self,
        base: np.ndarray,
        lm2: bool,
        width: float,
        max_iter: int | None,
        values: np.ndarray | None = None,
    ) -> None:
        self.base, self.lm2, self.width, self.max_iter, self.values = base, lm2, width, max_iter, values
        degrees = base.sum(axis=0, dtype=np.int32)
        self.lower, self.upper = 0.0, 0.0 if degrees.min() < 2 and has_floor(base) else 1.0
        self.chains = find_chains(base) if self.upper else []
        self.iterations = 0
        self.runs: list[Run] = []
        self._goal = 0.0
        self._choose_graphs(scale=1)
        if (degrees == 2).any():
            self.upper = min(self.upper, stability_limit(self.whole, lm2))

    @functools.cached_property
    def whole(self) -> Graph:
        return reduced(self.base)

    @property
    def narrow(self) -> bool:
        if self.values is not None and not ((self.lower < self.values) & (self.values < self.upper)).any():
            return True
        return self.upper - self.lower <= self.width

    @property
    def open(self) -> bool:
        return not self.narrow and self.iterations < (self.max_iter or default_iterations(self.easier))

    def start_round(self, points: int) -> None:
        gap = (self.upper - self.lower) / (points + 1)
        values = [self.lower + gap * (i + 1) for i in range(points)]
        slack = gap / 8
        self._goal = 2.2 * gap
        self.runs = [Run(graph, value, slack) for graph in self.harder for value in values[:-1]]
        self.runs += [Run(self.easier, value, slack) for value in values[self._shortened :]]

    def review(self, iterations: int) -> None:
        """Move the ends to what the runs have shown, and drop the runs that can show no more."""
        self.iterations += iterations
        for run in self.runs:
            run.decoded = run.decoded or contracts(run, self.lm2)
            if run.decoded and not (run.graph is self.easier and self._shortened):
                self.lower = max(self.lower, run.channel)
            if run.stuck and run.graph is self.easier:
                self.upper = min(self.upper, run.channel + run.slack)
        self.runs = [run for run in self.runs if run.running and self.lower < run.channel < self.upper]
        if self.upper - self.lower <= self._goal:
            self.runs = []
        elif not self.runs and self._shortened and not self.narrow:  # the bounds are too far apart
            self._choose_graphs(2 * self._scale)

    def _choose_graphs(self, scale: int) -> None:
        self._scale = scale
        unit = scale * max((chain.span for chain in self.chains), default=0)
        length = min((chain.length for chain in self.chains), default=0)
        self.harder = harder(self.chains, _WINDOW * unit) if length > (_WINDOW + 1) * unit else []
        self._shortened = length > _SHORTENED * unit
        self.easier = easier(self.chains, _SHORTENED * unit) if self._shortened else self.whole


def narrow(searches: Sequence[Search], lm2: bool, xp: Backend) -> None:
    """Carry out all the searches together. Each takes the same steps as it would alone."""
    points = 2 if xp is np else 12  # more values cost a GPU nothing, and save rounds
    while searches := [search for search in searches if search.open]:
        for search in searches:
            if not search.runs:
                search.start_round(points)
        advance([run for search in searches for run in search.runs], lm2, stride(xp), xp)
        for search in searches:
            search.review(stride(xp))
