"""Sharing the CPU's cores among Python's threads, the kernels' and those of BLAS."""

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from typing import Any


class _Place(threading.local):
    cancelled: threading.Event | None = None
    """In a thread of `mapper`: set once its results are no longer wanted."""


_place = _Place()


def cores() -> int:
    """How many threads this one may start: the process's affinity, capped by `OMP_NUM_THREADS`."""
    if _place.cancelled:  # its siblings have the other cores
        return 1
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(allowed, int(asked) or allowed) if asked.isdecimal() else allowed


def stop_if_cancelled() -> None:
    """Long loops call this, since Ctrl-C reaches only the main thread."""
    if _place.cancelled and _place.cancelled.is_set():
        raise CancelledError


@contextlib.contextmanager
def mapper(threads: int) -> Iterator[Callable[..., Iterator[Any]]]:
    """A `map` over threads. BLAS is held to one thread meanwhile, or the two would fight for the cores."""
    if threads == 1:
        yield map
        return
    cancelled = threading.Event()
    pool = ThreadPoolExecutor(threads, initializer=setattr, initargs=(_place, "cancelled", cancelled))
    try:
        with one_blas_thread():
            yield pool.map
    finally:
        cancelled.set()
        pool.shutdown(wait=False, cancel_futures=True)


def one_blas_thread() -> contextlib.AbstractContextManager[Any]:
    return _blas().limit(limits=1, user_api="blas")


@functools.cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
