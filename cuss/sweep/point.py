"""One point of a grid, its name, and the fixed blocks in which its trials run."""

import hashlib
import itertools
import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from cuss.sweep.files import File
from cuss.sweep.parts import MATRIX, SIGNAL, SOLVER, Best, Part, Role, defaults


@dataclass(frozen=True)
class Point:
    """All that decides a row of the table, but for how many trials it gets."""

    signal: Part
    matrix: Part
    solver: Part
    n: int
    noise_var: float
    seed: int
    success_below: float
    tuning_trials: int | None

    @property
    def key(self) -> str:
        """A hash of the content. Defaults, labels, file names and the spelling of numbers do not enter."""
        return content_hash(vars(self))

    @property
    def antennas(self) -> int:
        return self.signal.values.get("antennas", 1)

    def labels(self) -> dict[str, Any]:
        """The point's settings as the table's columns show them, defaults included."""
        labels = _labels(SIGNAL, self.signal) | {"signal.n": self.n} | _labels(MATRIX, self.matrix)
        labels |= {key: getattr(self, key) for key in ("noise_var", "seed", "success_below", "tuning_trials")}
        return labels | _labels(SOLVER, self.solver)

    def blocks(self, trials: int) -> Iterator[range]:
        """The first `trials` trials, cut at places that depend on `n` and the antennas alone.

        Rounding depends on which signals share a matrix product, so a row is the same however it was reached
        only if the cuts are. They fall on round numbers, and blocks grow until they fill a solver.
        """
        most = self.largest_block
        growing = itertools.takewhile(lambda size: size < most, _round_numbers())
        cuts = itertools.chain((size for size in growing if size * 250 >= most), itertools.count(most, most))
        start = 0
        for cut in cuts:
            if start == trials:
                return
            yield range(start, start := min(cut, trials))

    @property
    def largest_block(self) -> int:
        """Bounded in memory, and in the time that a killed run loses."""
        return _largest_block(self.n, self.antennas)

    def tuning_blocks(self) -> list[range]:
        """A threshold needs as many devices to go by, however many antennas there are."""
        trials = self.tuning_trials or max(1, _largest_block(self.n, 1) // 50)
        return [range(trials)] if self.antennas == 1 else list(self.blocks(trials))


def _largest_block(n: int, antennas: int) -> int:
    bound = max(1, min(2**21 // (n * antennas), max(20, 2**29 // (n**2 * antennas))))
    return max(itertools.takewhile(lambda size: size <= bound, _round_numbers()))


def content_hash(value: Any) -> str:
    return hashlib.sha256(json.dumps(_content(value), sort_keys=True).encode()).hexdigest()[:32]


def _content(value: Any) -> Any:
    match value:
        case Part():
            return [_content(value.selected), _content(value.values)]
        case File():
            return {"file": value.identity}
        case Best():
            return {"best": _content(value.candidates), "by": value.by}
        case dict():
            return {key: _content(item) for key, item in value.items()}
        case list() | tuple():
            return [_content(item) for item in value]
        case float() if value.is_integer():
            return int(value)
    return value


def _labels(role: Role, part: Part) -> dict[str, Any]:
    selector = "file" if isinstance(part.selected, File) else role.selector
    values = (
        {selector: part.selected, "label": part.label} | defaults(role, part.selected) | dict(part.values)
    )
    return {f"{role.name}.{key}": _label(value) for key, value in values.items()}


def _label(value: Any) -> Any:
    """A number, a truth value, None or a short text."""
    match value:
        case Part():
            return f"{value.selected}({', '.join(f'{k}={_label(v)}' for k, v in value.values.items())})"
        case Best():
            return f"best of {_label(list(value.candidates))} by {value.by}"
        case list() | tuple() if len(value) > 12:
            return f"{len(value)} values ({content_hash(value)[:6]})"
        case list() | tuple():
            return f"[{' '.join(str(_label(item)) for item in value)}]"
        case float() if math.isfinite(value):
            return value
    return value if value is None or isinstance(value, int) else str(value)


def _round_numbers() -> Iterator[int]:
    """1, 2, 5, 10, 20, 50, …"""
    return (digit * 10**power for power in itertools.count() for digit in (1, 2, 5))
