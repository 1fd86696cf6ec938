"""What all solvers share: checking `A` and `y`, splitting the batch, and assembling the `Result`."""

import inspect
import math
import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Annotated, Any, TypeAlias

import numpy as np

from cuss.device import (
    Array,
    Backend,
    Compiled,
    Kernel,
    checks,
    free_bytes,
    is_sparse,
    like,
    namespace,
    resolve,
    select,
    to_backend,
)
from cuss.device.threads import cores, mapper, sparing_blas
from cuss.matrices.blocks import BlockOperator
from cuss.matrices.operator import Operator, check_map
from cuss.matrices.prepared import Part, Prepared
from cuss.solvers.result import Result

Progress: TypeAlias = Callable[[int], object]
"""Called with the number of signals that have just been finished."""

Solve: TypeAlias = Callable[[Array, slice], Result]
"""Solves one piece: its measurements `(count, m)` on the back end, and which rows of the batch they are."""

Antennas: TypeAlias = Annotated[Any, "(..., m, antennas)"]
"""Marks the `y` of a solver for several antennas. Sweeps and the command line go by it."""

HOST_BYTES = 512 << 20
DEVICE_BYTES = 768 << 20
FILL_BYTES = 32 << 20
_LEAST_BYTES_PER_THREAD = 2 << 20
_SMALL_OPERATOR = 1 << 20
"""Up to so many entries, a matrix is quicker than calls into a user's code, and can be decomposed."""


def takes_antennas(solver: Callable[..., Any]) -> bool:
    return any(p.annotation == Antennas for p in inspect.signature(solver).parameters.values())


@dataclass(frozen=True)
class Problem:
    """A checked `y = A x + noise`."""

    A: Array
    """`(m, n)`, dense or sparse, in the place and type that the user gave."""
    y: Array
    """`(signals, m)` or `(signals, m, antennas)`, likewise."""
    dtype: np.dtype
    xp: Backend
    batch_shape: tuple[int, ...]
    template: Array
    """The user's own `y`, whose type and place the results take."""
    device: str
    """One of "cuda", "cpu" or "numpy"."""
    prepared: Prepared
    """The user's own, or else one that lasts for this call."""

    @classmethod
    def check(
        cls, A: Array, y: Array, device: str | None, matrix_name: str = "A", operators: bool = False
    ) -> "Problem":
        device, prepared = resolve(device), _prepared(matrix_name, A, operators)
        A = prepared.matrix
        if (
            isinstance(A, Operator)
            and not isinstance(A, BlockOperator)
            and math.prod(A.shape) <= _SMALL_OPERATOR
        ):
            A = prepared.part("entries", A.toarray)
        m = A.shape[0]
        signals = checks.batch("y", y, m, f"{matrix_name} has {m} rows")
        checks.finite("y", signals)
        dtype = checks.working_type(A, signals)
        return cls(A, signals.reshape(-1, m), dtype, select(device), signals.shape[:-1], y, device, prepared)

    @classmethod
    def check_antennas(cls, A: Array, y: Array, device: str | None) -> "Problem":
        """For `y` of shape `(..., m, antennas)`. A signal is then a trial, with all its antennas."""
        device, prepared = resolve(device), _prepared("A", A, operators=False)
        A, trials = prepared.matrix, checks.numeric("y", y)
        trials = trials.toarray() if is_sparse(trials) else trials
        m, shape = A.shape[0], trials.shape
        if shape[-2:-1] != (m,) or shape[-1] == 0:
            hint = " (antennas come last)" if shape[-1:] == (m,) else ""
            raise ValueError(f"y has shape {shape}; A has {m} rows, so it must be (..., {m}, antennas){hint}")
        checks.finite("y", trials)
        trials, dtype = trials.reshape(-1, *shape[-2:]), checks.working_type(A, trials)
        return cls(A, trials, dtype, select(device), shape[:-2], y, device, prepared)

    def once(self, name: Hashable, build: Callable[[], Part], variant: Hashable = None) -> Part:
        """`build()`, which may depend on `A`, the type, the device and `variant`, but never on `y`.

        A prepared matrix keeps it for later calls, perhaps from other threads, so it must not be changed.
        """

        def quietly() -> Part:
            with sparing_blas(self.A.shape, len(self.y)):
                return build()

        place = self.device if self.xp is np else (self.xp, self.xp.cuda.Device().id)
        return self.prepared.part((name, self.dtype, place), quietly, variant)

    def compiled(self, kernel: Kernel) -> Compiled | None:
        """The kernel's CPU build, or None if the work is for the GPU or for NumPy."""
        return kernel.on_cpu() if self.device == "cpu" else None

    def per_signal(self, name: str, values: Any) -> np.ndarray:
        """A non-negative parameter, given once or for each signal, as a host array `(signals,)`."""
        array = checks.reals(name, values)
        if array.ndim == 0:  # as `broadcast_to` would, in a fifth of its time
            return np.ndarray(len(self.y), array.dtype, array, strides=(0,))
        try:
            return np.broadcast_to(array, self.batch_shape).reshape(-1)
        except ValueError:
            needed = f"one number, or one per signal with shape {self.batch_shape}"
            raise ValueError(f"{name} has shape {array.shape}; it must be {needed}") from None

    def run(
        self,
        solve: Solve,
        bytes_per_signal: int,
        progress: Progress | None = None,
        sizes: range | None = None,
    ) -> Result:
        """Call `solve` on pieces of the batch that fit in memory, and join what it returns.

        `bytes_per_signal` is all that `solve` holds for a signal, its results included. On the CPU the
        pieces are spread over the cores, and `sizes` says how many signals suit one.
        An empty batch is one empty piece.
        """
        count = len(self.y)
        home = namespace(self.y)
        joined: dict[str, Array] = {}
        lock = threading.Lock()
        pieces, threads = self._split(bytes_per_signal, sizes or range(1, count + 2))

        # Once glibc has freed a block this large, it keeps the temporary arrays of an iteration for the next
        # one. Otherwise it returns them to the system, and a third of the time goes on page faults.
        np.empty(30 << 20, np.uint8)

        def work(rows: slice) -> None:
            # A blow-up is reported in the signal's status, not as a warning.
            with np.errstate(all="ignore"):
                piece = solve(to_backend(self.y[rows], self.xp, self.dtype), rows)
            for name, values in _arrays(piece):
                if len(pieces) == 1:
                    joined[name] = values
                    continue
                with lock:
                    if name not in joined:
                        joined[name] = home.empty((count, *values.shape[1:]), values.dtype)
                joined[name][rows] = to_backend(values, home)

        with mapper(threads) as map_over:
            for rows, _ in zip(pieces, map_over(work, pieces), strict=True):
                if progress:
                    progress(rows.stop - rows.start)
        return self._shaped(joined)

    def fill(
        self, out: Result, solve: Callable[[np.ndarray, slice, Result], None], bytes_per_signal: int
    ) -> Result:
        """`run` for a CPU kernel that spreads a batch over the cores and reports its progress by itself.

        `out` has empty host arrays for the whole batch, and `solve(y, rows, out[rows])` fills them.
        `bytes_per_signal` is what it holds besides.
        """
        arrays, count = dict(_arrays(out)), len(self.y)
        step = max(1, FILL_BYTES // (bytes_per_signal + self.y[:1].size * self.dtype.itemsize + 1))
        for first in range(0, count, step):
            rows = slice(first, min(first + step, count))
            piece = out if count <= step else Result(**{name: a[rows] for name, a in arrays.items()})
            solve(to_backend(self.y[rows], np, self.dtype), rows, piece)
        as_given = len(self.batch_shape) == 1 and type(self.template) is np.ndarray
        return out if as_given else self._shaped(arrays)

    def _shaped(self, joined: dict[str, Array]) -> Result:
        if len(self.batch_shape) != 1:
            joined = {name: a.reshape(self.batch_shape + a.shape[1:]) for name, a in joined.items()}
        return Result(**{name: like(a, self.template) for name, a in joined.items()})

    def _split(self, bytes_per_signal: int, sizes: range) -> tuple[list[slice], int]:
        """Even pieces of the batch, and the number of threads to give them to."""
        count = len(self.y)
        total = count * bytes_per_signal
        if self.xp is np:
            # A user's operator may not be safe in threads.
            alone = isinstance(self.A, Operator) and not isinstance(self.A, BlockOperator)
            room = HOST_BYTES
            threads = max(
                1, min(count // sizes.start, total // _LEAST_BYTES_PER_THREAD, room // bytes_per_signal)
            )
            threads = 1 if alone or threads == 1 else min(threads, cores())
        else:
            room, threads = max(1, min(DEVICE_BYTES, free_bytes(self.xp) // 2)), 1
        rounds = math.ceil(max(total / room, count / (threads * sizes.stop)))
        parts = max(1, min(count, threads * rounds))
        return [slice(count * i // parts, count * (i + 1) // parts) for i in range(parts)], threads


def _prepared(name: str, A: Array, operators: bool) -> Prepared:
    prepared = A if isinstance(A, Prepared) else Prepared(check_map(name, A))
    if isinstance(prepared.matrix, Operator) and not operators:
        raise ValueError(f"{name} is an operator; this method needs the entries of a matrix")
    return prepared


def _arrays(result: Result) -> list[tuple[str, Array]]:
    return [(name, values) for name, values in vars(result).items() if values is not None]
