"""Drawing and solving the trials of one point. Everything stays on the device."""

import itertools
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cuss import learn
from cuss.device import Array, checks, cpu, is_sparse, resolve, select, to_backend
from cuss.matrices import measure
from cuss.matrices.operator import check_map, placed
from cuss.matrices.prepared import Prepared
from cuss.metrics import energies
from cuss.priors import Prior
from cuss.solvers import SOLVERS, Result, mmse_on_support
from cuss.solvers.problem import takes_antennas
from cuss.sweep.files import File
from cuss.sweep.parts import (
    ASSUMED_PRIOR,
    LEARNED,
    MATRIX,
    SIGNAL,
    SOLVER,
    TOLD,
    TRUE,
    Best,
    Part,
    parameters,
    refuse_unknown,
)
from cuss.sweep.point import Point, content_hash

_TUNING, _FRESH, _TRAINING = 1, 2, 3
"""Appended to the seed, these name further independent streams."""

_last_matrix: dict[str, Prepared] = {}


class Trials(NamedTuple):
    """`x` and `y` end in an axis of antennas if the solver takes one. `active` never does."""

    A: Prepared
    x: Array
    active: Array
    y: Array


class Experiment:
    def __init__(self, point: Point, device: str | None, model: bytes | None = None) -> None:
        self.point, self.device, self.xp = point, resolve(device), select(device)
        self.model = model and learn.from_bytes(model)
        self.antennas = _antenna_axis(point)
        self.prior: Prior | None = None
        if isinstance(point.signal.selected, File):
            self.examples = _as_rows(point.signal.selected, point.n)
            self.dtype = checks.working_type(self.examples)
            held = point.signal.values.get("holdout", len(self.examples) // 5)
            self.held_out = checks.integer("holdout", held, 0, len(self.examples) - 1)
        else:
            self.prior = point.signal.function(SIGNAL)(**point.signal.arguments(SIGNAL))
            self.dtype = np.dtype(point.signal.get(SIGNAL, "dtype"))

    def draw(self, trials: range, tuning: bool = False) -> Iterator[Trials]:
        """Those trials, in one batch for each matrix. Tuning trials come from streams of their own."""
        point = self.point
        seed = [point.seed, _TUNING] if tuning else [point.seed]
        x, active = self._signals(trials, seed, tuning)
        period = point.matrix.values.get("fresh")
        cuts = range(trials.start // period * period + period, trials.stop, period) if period else ()
        for start, stop in itertools.pairwise([trials.start, *cuts, trials.stop]):
            A = self.matrix([*seed, _FRESH, start // period] if period else [point.seed])
            rows = slice(start - trials.start, stop - trials.start)
            y = measure(
                A,
                x[rows],
                point.noise_var,
                seed,
                first=start,
                antennas=bool(self.antennas),
                device=self.device,
            )
            yield Trials(A, x[rows], active[rows], y)

    def matrix(self, seed: list[int]) -> Prepared:
        """The matrix of that seed, in the signals' precision. The last one built is kept."""
        if self.model:
            return self.model.prepared
        name = content_hash([self.point.matrix, self.point.n, self.dtype.name, self.device, seed])
        if (prepared := _last_matrix.get(name)) is None:
            _last_matrix.clear()
            A = check_map("the matrix", self._build_matrix(seed))
            if A.shape[1] != self.point.n:
                raise ValueError(
                    f"the matrix has {A.shape[1]} columns; the signals have {self.point.n} entries"
                )
            real = np.finfo(self.dtype).dtype
            dtype = np.result_type(real, np.complex64) if A.dtype.kind == "c" else real
            prepared = _last_matrix[name] = Prepared(placed(A, self.xp, dtype))
        return prepared

    def candidates(self) -> list[dict[str, Any]]:
        """Every combination of the values that the solver's table leaves to be chosen."""
        open_keys = {k: v.candidates for k, v in self.point.solver.values.items() if isinstance(v, Best)}
        return [
            dict(zip(open_keys, values, strict=True)) for values in itertools.product(*open_keys.values())
        ]

    def keywords(self, chosen: dict[str, Any]) -> dict[str, Any]:
        solver = self.point.solver
        keywords = solver.arguments(SOLVER) | chosen
        for key in TOLD:
            if key in parameters(solver.function(SOLVER)):
                keywords[key] = self._told(key, keywords.get(key, TRUE), keywords)
        return keywords

    def solve(self, trials: Trials, keywords: dict[str, Any]) -> tuple[Result, float]:
        """The solver's result, and the seconds that it took once its kernels were built."""
        self._wait()
        start = time.perf_counter() - cpu.building_seconds()
        if self.model:
            result = self._detect(trials, self.model)
        else:
            solver = self.point.solver.function(SOLVER)
            # A user's own solver may expect an array.
            A = trials.A if getattr(solver, "__module__", "").startswith("cuss.") else trials.A.matrix
            result = solver(A, trials.y, device=self.device, **keywords)
        self._wait()
        return result, time.perf_counter() - cpu.building_seconds() - start

    def training(self) -> dict[str, Any]:
        """The arguments of `learn.train` for a network's point. Signals from a file are the held-out ones."""
        point, keywords = self.point, self.keywords({})
        pilots = keywords.pop("pilots", LEARNED)
        refuse_unknown("kind of pilots", [pilots], [LEARNED, "fixed"])
        if point.matrix.values.get("fresh") or self.candidates() != [{}]:
            raise ValueError("a network is trained once for its point, so it takes neither fresh nor best")
        A = self.matrix([point.seed])
        if self.prior:
            keywords |= {"signals": self.prior, "n": point.n, "dtype": self.dtype}
        else:
            keywords["signals"] = self._pool(tuning=True)
        matrix = A.matrix if pilots == "fixed" else None
        return keywords | {
            "m": A.shape[0],
            "matrix": matrix,
            "seed": [point.seed, _TRAINING],
            "device": self.device,
        }

    def _detect(self, trials: Trials, model: learn.Model) -> Result:
        """A network's activity, and the channels of the devices that it detects."""
        activity = model.activity(trials.y, device=self.device)
        power = self.prior.active_power(self.point.n) if self.prior else self._example_power()
        support = activity > model.threshold
        channels = mmse_on_support(
            trials.A, trials.y, support, self.point.noise_var, power, device=self.device
        )
        return replace(channels, activity=activity)

    def _example_power(self) -> float:
        examples = self._pool(tuning=True)
        return float(energies(examples).sum()) / np.count_nonzero(examples)

    def _pool(self, tuning: bool) -> np.ndarray:
        return np.split(self.examples, [len(self.examples) - self.held_out])[tuning]

    def _signals(self, trials: range, seed: list[int], tuning: bool) -> tuple[Array, Array]:
        if self.prior:
            shape = (len(trials), self.point.n)
            return self.prior.sample_with_support(
                shape, self.dtype, seed, first=trials.start, device=self.device, antennas=self.antennas
            )
        pool = self._pool(tuning)
        x = to_backend(pool[np.arange(trials.start, trials.stop) % len(pool)], self.xp, self.dtype)
        return (x[..., None] if self.antennas else x), x != 0

    def _build_matrix(self, seed: list[int]) -> Array:
        part = self.point.matrix
        if isinstance(part.selected, File):
            return part.selected.array
        build = part.function(MATRIX)
        offered = {"n": self.point.n, "dtype": part.get(MATRIX, "dtype") or self.dtype, "device": self.device}
        taken = {key: value for key, value in offered.items() if key in parameters(build)}
        return build(seed=seed, **taken, **part.arguments(MATRIX))

    def _told(self, key: str, value: Any, keywords: dict[str, Any]) -> Any:
        if isinstance(value, Part):
            return value.function(ASSUMED_PRIOR)(**value.arguments(ASSUMED_PRIOR))
        if key == "groups" and isinstance(value, int):
            return np.arange(self.point.n) // checks.integer(key, value)
        if not isinstance(value, str) or value not in (TRUE, LEARNED):
            return value
        if value == LEARNED:
            return None
        if key == "groups":
            size = getattr(self.prior, "group_size", None)
            return np.arange(self.point.n) // size if size and keywords.get("group_lam") else None
        if key == "gains":
            return self.prior.active_power(self.point.n) if self.prior else None
        return self.prior if key == "prior" else self.point.noise_var

    def _wait(self) -> None:
        if self.xp is not np:
            self.xp.cuda.Device().synchronize()


def _antenna_axis(point: Point) -> int | None:
    """Its length, or None for a solver whose `y` has no such axis."""
    if takes_antennas(point.solver.function(SOLVER)):
        return point.antennas
    if point.antennas > 1:
        able = ", ".join(name for name, solver in SOLVERS.items() if takes_antennas(solver))
        raise ValueError(
            f"antennas is {point.antennas} and this solver takes one; these take several: {able}"
        )
    return None


def _as_rows(file: File, n: int) -> np.ndarray:
    array = file.array.toarray() if is_sparse(file.array) else file.array
    if array.ndim == 2 and array.shape[1] != n and array.shape[0] == n:
        array = array.T
    signals = checks.batch(file.name, array, n, f"n is {n}").reshape(-1, n)
    checks.finite(file.name, signals)
    return signals
