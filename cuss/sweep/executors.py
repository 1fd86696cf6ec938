"""Where a sweep's tasks run: in this process, or on a Dask cluster."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

from cuss.device import cuda_problem
from cuss.device.backend import DEVICES

_CONNECT_SECONDS = 15


class Task(NamedTuple):
    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    keep: Callable[[Any], None]
    """Called in this process with the function's result."""


class Here:
    """One task at a time. The solvers spread each over the cores."""

    def __init__(self) -> None:
        self.pending: list[Task] = []

    @property
    def full(self) -> bool:
        return bool(self.pending)

    def submit(self, task: Task) -> None:
        self.pending.append(task)

    def finish_one(self) -> None:
        task = self.pending.pop()
        task.keep(task.function(*task.arguments))


class Cluster:
    """Two tasks for each thread of the cluster. Dask gives a dead worker's tasks to another."""

    def __init__(self, client: Any) -> None:
        from distributed import as_completed

        self.pending: dict[Any, Task] = {}
        self._client, self._finished = client, as_completed(loop=client.loop)
        self._count_threads()

    @property
    def full(self) -> bool:
        return len(self.pending) >= 2 * self._threads

    def submit(self, task: Task) -> None:
        future = self._client.submit(task.function, *task.arguments, pure=False)
        self.pending[future] = task
        self._finished.add(future)

    def finish_one(self) -> None:
        from concurrent.futures import CancelledError

        from distributed import KilledWorker

        future = next(self._finished)
        try:
            result = future.result()
            self._count_threads()
        except (KilledWorker, CancelledError, OSError) as error:
            raise ValueError(f"the cluster lost a task ({error}); run the sweep again to go on") from None
        self.pending.pop(future).keep(result)

    def _count_threads(self) -> None:
        self._threads = max(1, sum(self._client.nthreads().values()))


Executor: TypeAlias = Here | Cluster


@contextlib.contextmanager
def executor(scheduler: str | None, device: str | None) -> Iterator[Executor]:
    if scheduler is None:
        yield Here()
        return
    if device not in (None, *DEVICES):
        raise ValueError(f"device is {device!r}; it must be 'auto', 'cuda', 'cpu' or 'numpy'")
    try:
        from distributed import Client
    except ImportError:
        raise ValueError("a scheduler needs Dask: install cuss with the extra [cluster]") from None
    try:
        client = Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ValueError(f"scheduler is {scheduler!r}, where no Dask scheduler answers ({error})") from None
    with client:
        for worker, problem in (client.run(cuda_problem) if device == "cuda" else {}).items():
            if problem:
                raise ValueError(f"device is 'cuda', but on the worker {worker} {problem}")
        yield Cluster(client)
