"""Density evolution of many (graph, channel value) pairs at once, on either back end.

LM2's four probabilities reduce to two: that a message is wrong, `a = w + x`, and that it is unverified,
`u = 1 - z`. Errors and erasures enter only through their sum `s`. Over a node's other edges:

    check      a' = 1 - Π(1 - a)                  u' = 1 - Π(1 - u)
    variable   P = Π a                            A = P + Σ_k (u_k - a_k) Π_{j≠k} a_j
               a' = s A                           u' = s A + (1 - s) P

The erasure channel has `a' = s P` alone. Both maps grow with the messages and with `s`. So messages that
an iteration at `s + slack` does not lower are a floor for ever at that value, which proves failure there.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cuss.device import Backend, Kernel, to_host
from cuss.theory.graph import Graph, Table

DECODED = 1e-10
"""Decoding has succeeded when no variable has a greater EXIT value."""
_ROUNDING = 1e-13
NEGLIGIBLE = 1e-30
_SHARED_BYTES = 32 * 1024
_EVOLVE = Kernel("density", "density_evolve")


@dataclass(eq=False)
class Run:
    """The evolution of one graph at one channel value."""

    graph: Graph
    channel: float
    slack: float = 0.0
    decoded: bool = False
    stuck: bool = False
    exit: float = 1.0
    messages: np.ndarray = field(init=False)
    """From the variables: a row of `a` and a row of `u`."""

    def __post_init__(self) -> None:
        self.messages = np.repeat([[self.channel], [1.0]], self.graph.size, axis=1)

    @property
    def running(self) -> bool:
        return not (self.decoded or self.stuck)


def stride(xp: Backend) -> int:
    """Iterations between two looks by the host."""
    return 128 if xp is np else 2048


def advance(runs: Sequence[Run], lm2: bool, iterations: int, xp: Backend) -> None:
    """Take every run up to `iterations` further, and record whether it is decoded or stuck."""
    batch = _Batch(runs)
    messages, exits, falling = (_on_numpy if xp is np else _on_cuda)(batch, lm2, iterations, xp)
    for i, run in enumerate(runs):
        own = exits[batch.first_watched[i] : batch.first_watched[i + 1]]
        run.messages = messages[:, batch.first_edge[i] : batch.first_edge[i + 1]].copy()
        run.decoded = bool(own.max() < DECODED)
        run.stuck = not (run.decoded or falling[i])
        run.exit = 0.0 if run.decoded else min(float(own @ run.graph.shares), 1.0)


class _Batch:
    """Runs side by side, as one graph of many components."""

    def __init__(self, runs: Sequence[Run]) -> None:
        graphs = [run.graph for run in runs]
        self.sizes = [graph.size for graph in graphs]
        self.first_edge = _offsets(self.sizes)
        self.first_watched = _offsets([len(graph.shares) for graph in graphs])
        self.at_check = self._stack([graph.at_check for graph in graphs])
        self.at_variable = self._stack([graph.at_variable for graph in graphs])
        self.watched = self._stack([graph.watched for graph in graphs])
        self.channel = np.array([run.channel for run in runs], np.float64)
        self.slack = np.array([run.slack for run in runs], np.float64)
        self.messages = np.hstack([run.messages for run in runs])

    def _stack(self, tables: list[Table]) -> Table:
        terms = _offsets([len(table.edges) for table in tables])
        return Table(
            np.concatenate([table.starts[:-1] + terms[i] for i, table in enumerate(tables)] + [terms[-1:]]),
            np.concatenate([table.edges + self.first_edge[i] for i, table in enumerate(tables)]),
            np.concatenate([table.counts for table in tables]),
        )


def _offsets(sizes: list[int]) -> np.ndarray:
    return np.cumsum([0, *sizes], dtype=np.int32)


def _on_numpy(batch: _Batch, lm2: bool, iterations: int, xp: Backend) -> tuple[np.ndarray, ...]:
    """Products are sums of logarithms, so that one sparse product serves all nodes of any degrees."""
    at_check, at_variable, watched = (
        table.matrix(sum(batch.sizes)) for table in (batch.at_check, batch.at_variable, batch.watched)
    )

    def check(doubt: np.ndarray) -> np.ndarray:
        # The two constants keep the logarithms finite.
        return NEGLIGIBLE**2 - np.expm1(at_check @ np.log1p(doubt * (1e-15 - 1)))

    def variable(table: Any, heard: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        P = np.exp(np.maximum(table @ np.log(heard[0]), -600))
        return P, np.minimum(P * (1 + table @ (heard[1] / heard[0] - 1)), 1) if lm2 else P

    def send(s: np.ndarray, P: np.ndarray, A: np.ndarray) -> list[np.ndarray]:
        return [s * A, P + s * (A - P)] if lm2 else [s * P]

    channel = np.repeat(batch.channel, batch.sizes)
    messages = list(batch.messages[: 1 + lm2])
    for _ in range(iterations):
        before, heard = messages, [check(row) for row in messages]
        P, A = variable(at_variable, heard)
        messages = send(channel, P, A)
    raised = np.array(send(channel + np.repeat(batch.slack, batch.sizes), P, A))
    falling = (raised < np.array(before) * (1 - _ROUNDING) - NEGLIGIBLE).any(axis=0)
    batch.messages[: 1 + lm2] = messages
    counted = np.concatenate([[0], np.cumsum(falling)])[batch.first_edge]
    return batch.messages, variable(watched, heard)[1], np.diff(counted) > 0


def _on_cuda(batch: _Batch, lm2: bool, iterations: int, xp: Backend) -> tuple[np.ndarray, ...]:
    tables = {"check": batch.at_check, "variable": batch.at_variable, "watched": batch.watched}
    arguments = {}
    for name, table in tables.items():
        arguments[f"{name}_starts"] = xp.asarray(table.starts)
        arguments[f"{name}_terms"] = xp.asarray(np.column_stack([table.edges, table.counts.astype(np.int32)]))
    messages = xp.asarray(batch.messages)
    exits = xp.empty(int(batch.first_watched[-1]), np.float64)
    falling = xp.empty(len(batch.sizes), np.bool_)
    largest = max(*batch.sizes, 1)
    in_shared = min(largest, _SHARED_BYTES // 32)
    _EVOLVE(
        len(batch.sizes),
        min(512, -(-largest // 32) * 32),
        32 * in_shared,
        **arguments,
        first_edge=xp.asarray(batch.first_edge),
        first_watched=xp.asarray(batch.first_watched),
        channels=xp.asarray(batch.channel),
        slacks=xp.asarray(batch.slack),
        messages=messages,
        scratch=xp.empty(2 * batch.messages.size, np.float64) if largest > in_shared else None,
        exits=exits,
        falling=falling,
        in_shared=in_shared,
        lm2=lm2,
        iterations=iterations,
        decoded=DECODED,
        rounding=_ROUNDING,
        negligible=NEGLIGIBLE,
    )
    return to_host(messages), to_host(exits), to_host(falling)
