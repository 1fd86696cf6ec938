"""The three parts of a point: signal, matrix and solver.

Each is a function of the library, named in a table of the specification. Its signature says which keys the
table takes, so a new prior, matrix or solver needs no code here.
"""

import difflib
import inspect
from collections import ChainMap
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

from cuss import learn
from cuss.device.checks import Vector
from cuss.matrices import MATRICES
from cuss.priors import PRIORS
from cuss.solvers import SOLVERS
from cuss.sweep.files import File

REQUIRED = inspect.Parameter.empty
LEARNED = "learned"
TRUE = "true"
NETWORK = "network"
"""The solver that is trained for its point. Its table holds the options of `learn.train`."""


@dataclass(frozen=True)
class Role:
    name: str
    selector: str
    """The key that names the function."""
    functions: Mapping[str, Callable[..., Any]]
    supplied: tuple[str, ...]
    """Parameters that the sweep fills in, and a table may not."""
    own: Mapping[str, Any]
    """Keys that the sweep itself reads, with their defaults."""
    of_file: Mapping[str, Any] | None = None
    """The keys that go with `file`, where a file may stand for the function."""


SIGNAL = Role(
    "signal",
    "prior",
    PRIORS,
    (),
    {"n": REQUIRED, "dtype": "float64", "antennas": None},
    {"n": None, "holdout": None},
)
MATRIX = Role("matrix", "kind", MATRICES, ("n", "seed", "device"), {"fresh": False, "dtype": None}, {})
SOLVER = Role(
    "solver",
    "name",
    ChainMap(SOLVERS, {NETWORK: learn.train}),
    ("A", "H", "y", "device", "progress", "signals", "m", "n", "dtype", "matrix", "seed", "checkpoint"),
    {"threshold": None},
)
ASSUMED_PRIOR = Role("solver.prior", "prior", PRIORS, (), {})

TOLD = ("prior", "noise_var", "groups", "gains")
"""What a solver is told of the truth, if it takes it and the table does not say otherwise."""


@dataclass(frozen=True)
class Best:
    """A solver's parameter that is to be chosen on the tuning trials."""

    candidates: tuple[Any, ...]
    by: str


@dataclass(frozen=True)
class Part:
    selected: str | File
    values: Mapping[str, Any]
    """Only those that differ from their defaults."""
    label: str | None = None

    def get(self, role: Role, key: str) -> Any:
        return self.values.get(key, defaults(role, self.selected)[key])

    def function(self, role: Role) -> Callable[..., Any]:
        return role.functions[str(self.selected)]

    def arguments(self, role: Role) -> dict[str, Any]:
        """The values that go to the function."""
        given = {key: value for key, value in self.values.items() if key not in role.own}
        return {key: value.array if isinstance(value, File) else value for key, value in given.items()}


def parameters(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(function).parameters


def defaults(role: Role, selected: str | File) -> dict[str, Any]:
    """Every key that a table may hold, with its default or `REQUIRED`."""
    if isinstance(selected, File):
        return dict(role.of_file or {})
    keys = {
        key: p.default for key, p in parameters(role.functions[selected]).items() if key not in role.supplied
    }
    if role is SOLVER:
        keys |= {key: TRUE for key in TOLD if key in keys}
    if role is SOLVER and selected == NETWORK:
        keys["pilots"] = LEARNED
    return keys | dict(role.own)


def takes_list(role: Role, selected: str | File, key: str) -> bool:
    """Whether a flat list is one value of this key, and so no axis."""
    if isinstance(selected, File):
        return False
    parameter = parameters(role.functions[selected]).get(key)
    return parameter is not None and parameter.annotation == Vector


def refuse_unknown(what: str, given: Collection[Any], known: Collection[str]) -> None:
    for word in given:
        if not isinstance(word, str) or word not in known:
            close = difflib.get_close_matches(str(word), list(known), n=1)
            hint = f"did you mean {close[0]!r}? " if close else ""
            raise ValueError(f"{word!r} is no {what}; {hint}there are: {', '.join(known)}")
