"""A matrix that remembers what the solvers have worked out about it."""

import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numpy as np

from cuss.device import Array

Part = TypeVar("Part")


class Prepared:
    """What `cuss.prepare` returns. Every solver takes it in the place of `A`."""

    def __init__(self, matrix: Array) -> None:
        self.matrix = matrix
        """The checked matrix or operator. It must not be changed."""
        self._parts: dict[Hashable, tuple[Hashable, Any]] = {}
        self._lock = threading.RLock()

    @property
    def shape(self) -> tuple[int, int]:
        return self.matrix.shape

    @property
    def dtype(self) -> np.dtype:
        return self.matrix.dtype

    def __repr__(self) -> str:
        return "<Prepared matrix of {} x {}, {}>".format(*self.shape, self.dtype)

    def __matmul__(self, x: Array) -> Array:
        return self.matrix @ x

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process works out its own parts."""
        return Prepared, (self.matrix,)

    def part(self, name: Hashable, build: Callable[[], Part], variant: Hashable = None) -> Part:
        """`build()`, kept under `name`. Only its latest `variant` is kept, so memory stays bounded."""
        with self._lock:
            kept = self._parts.get(name)
            if kept is None or kept[0] != variant:
                kept = self._parts[name] = variant, build()
            return kept[1]


def unprepared(A: Any) -> Any:
    """The matrix within a prepared one. Anything else is left as it is."""
    return A.matrix if isinstance(A, Prepared) else A
