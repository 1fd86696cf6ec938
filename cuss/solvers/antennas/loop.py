"""Iterating a batch of trials until each has stopped, on either back end."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from cuss.device import Array, namespace, to_host
from cuss.device.threads import stop_if_cancelled
from cuss.solvers.result import Status

State = TypeVar("State", bound=Any)
"""A named tuple of arrays with trials first. Its `excess` is at most 1 where the stopping rule is met."""

PERIOD = 4
"""The host looks after every so many iterations, on both back ends so that they stop together."""


def iterate(state: State, advance: Callable[[State], State], max_iter: int) -> tuple[State, Array, Array]:
    """The last state, the status and the iterations of each trial. Those that stop leave the batch."""
    xp, count = namespace(state.excess), len(state.excess)
    last = type(state)(*(xp.empty_like(array) for array in state))
    status, iterations = np.empty(count, np.int8), np.empty(count, np.int32)
    trials, done = np.arange(count), 0
    while len(trials):
        steps = min(PERIOD, max_iter - done)
        for _ in range(steps):
            stop_if_cancelled()
            state = advance(state)
        done += steps
        excess = to_host(state.excess)
        status[trials] = np.select(
            [excess <= 1, np.isnan(excess)], [Status.CONVERGED, Status.DIVERGED], Status.MAX_ITER
        )
        iterations[trials] = done
        running = (excess > 1) & (done < max_iter)
        if not running.all():
            stay, leave, places = map(
                xp.asarray, (*map(np.flatnonzero, (running, ~running)), trials[~running])
            )
            for kept, array in zip(last, state, strict=True):
                kept[places] = array[leave]
            state, trials = type(state)(*(array[stay] for array in state)), trials[running]
    return last, xp.asarray(status), xp.asarray(iterations)
