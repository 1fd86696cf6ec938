"""Reading a sweep file into points. A list is an axis, and an unknown key is an error."""

import contextlib
import datetime
import itertools
import json
import math
import sys
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cuss.device import checks
from cuss.io.atomic import PathLike
from cuss.io.guards import one_line
from cuss.matrices.operator import Operator
from cuss.sweep import parts
from cuss.sweep.files import File, Folder
from cuss.sweep.parts import ASSUMED_PRIOR, MATRIX, REQUIRED, SIGNAL, SOLVER, Best, Part, Role, refuse_unknown
from cuss.sweep.point import Point

MOST_POINTS = 10_000
MOST_TRIALS = 10**12
MOST_ENTRIES = 2**26
"""Of one signal, and of all the tuning trials together."""

_MOST_DEPTH = 12
_TOO_DEEP = f"lists and tables are nested too deeply; {_MOST_DEPTH} levels are the most"
_AXES = {"noise_var": 0.0, "seed": 0}
_SETTINGS = {
    "trials": None,
    "max_failures": None,
    "max_errors": None,
    "success_below": 1e-3,
    "tuning_trials": None,
}


@dataclass(frozen=True)
class Budget:
    trials: int
    max_failures: float
    """A point stops after the block in which this many signals have not been recovered."""
    max_errors: float
    """Likewise, for entries whose activity was judged wrongly."""


@dataclass(frozen=True)
class Specification:
    text: str
    points: list[Point]
    axes: list[str]
    """The keys that were given as lists."""
    budget: Budget


def read(source: PathLike | Mapping[str, Any]) -> Specification:
    """From a TOML file, or from a dictionary of the same form."""
    if isinstance(source, Mapping):
        try:
            text = json.dumps(source, default=_plain, indent=1)
        except (TypeError, RecursionError) as error:
            raise ValueError(
                f"the specification is not made of texts as keys and plain values ({error})"
            ) from None
        return _parse(json.loads(text), text, Folder(Path()))
    with context(str(source)):
        try:
            text = Path(source).read_text(encoding="utf-8-sig")
            document = tomllib.loads(text)
        except UnicodeDecodeError:
            raise ValueError("is not UTF-8 text; a sweep is described by a TOML file") from None
        except RecursionError:
            raise ValueError(_TOO_DEEP) from None
        except OSError as error:
            raise ValueError(f"cannot be read ({error.strerror})") from None
        return _parse(document, text, Folder(Path(source).parent))


@contextlib.contextmanager
def context(place: str) -> Iterator[None]:
    """Put `place` before the message of a refusal."""
    try:
        yield
    except ValueError as error:
        raise ValueError(one_line(f"{place}: {error}")) from None


def _parse(document: dict[str, Any], text: str, folder: Folder) -> Specification:
    _check_plain("the specification", document, _MOST_DEPTH)
    roles = (SIGNAL, MATRIX, SOLVER)
    refuse_unknown("key of a sweep", document, [*_AXES, *_SETTINGS, *(role.name for role in roles)])
    settings: dict[str, Any] = _AXES | _SETTINGS | document
    if settings["trials"] is None:
        raise ValueError("trials is missing; it must say how many signals to try at each point")
    stops = [settings[key] for key in ("max_failures", "max_errors")]
    budget = Budget(
        checks.integer("trials", settings["trials"], most=MOST_TRIALS),
        math.inf if stops[0] is None else checks.integer("max_failures", stops[0]),
        math.inf if stops[1] is None else checks.integer("max_errors", stops[1]),
    )
    success_below = checks.real("success_below", settings["success_below"])

    axes = [key for key in _AXES if isinstance(settings[key], list)]
    grid: list[list[Any]] = [_read_role(role, document.get(role.name), folder, axes) for role in roles]
    grid.append([checks.real("noise_var", value) for value in _axis("noise_var", settings["noise_var"])])
    grid.append([checks.integer("seed", value, 0, 2**32 - 1) for value in _axis("seed", settings["seed"])])
    _check_size(math.prod(map(len, grid)))

    points = {}
    # Solvers vary fastest and matrices slowest, so that neighbours share what is costly to build.
    for seed, matrix, signal, noise_var, solver in itertools.product(*(grid[i] for i in (4, 1, 0, 3, 2))):
        n, tuning = _length(signal, matrix), settings["tuning_trials"]
        if signal.values.get("dtype") in ("float32", "complex64"):
            checks.real("noise_var, in single precision,", noise_var, most=float(np.finfo(np.float32).max))
        if tuning is not None:
            checks.integer("tuning_trials", tuning, most=MOST_ENTRIES // n)
        point = Point(signal, matrix, solver, n, noise_var, seed, success_below, tuning)
        points[point.key] = point
    return Specification(text, list(points.values()), axes, budget)


def _check_plain(key: str, value: Any, depth: int) -> None:
    """Refuse what TOML can spell and no key takes, so that no later step meets it."""
    if depth < 0:
        raise ValueError(_TOO_DEEP)
    if isinstance(value, dict | list):
        for inner, item in value.items() if isinstance(value, dict) else ((key, item) for item in value):
            _check_plain(inner, item, depth - 1)
    elif isinstance(value, datetime.date | datetime.time) and key != "label":
        raise ValueError(f"{key} is the date or time {value}; it must be a number, or a text in quotes")
    elif isinstance(value, int) and abs(value) > sys.float_info.max:
        raise ValueError(f"{key} has over 300 digits; it must be a smaller number")


def _read_role(role: Role, tables: Any, folder: Folder, axes: list[str]) -> list[Part]:
    """Every part that the tables of one role describe. Their axes are added to `axes`."""
    tables = tables if isinstance(tables, list) else [tables]
    if not tables or not all(isinstance(table, dict) for table in tables):
        raise ValueError(
            f"{role.name} is missing or no table; a sweep needs [{role.name}] with {role.selector}"
        )
    found: list[Part] = []
    with context(f"[{role.name}]"):
        for table in tables:
            for part in _read_table(role, dict(table), folder, axes):
                found.append(part)
                _check_size(len(found))
    return found


def _read_table(role: Role, table: dict[str, Any], folder: Folder, axes: list[str]) -> Iterator[Part]:
    label = table.pop("label", None)
    selector = "file" if "file" in table and role.of_file is not None else role.selector
    if selector == "file" and table.get(role.selector) == "file":
        del table[role.selector]
    if selector not in table:
        other = " or file" if role.of_file is not None else ""
        raise ValueError(
            f"{selector}{other} is missing among {list(table)}; there are: {', '.join(role.functions)}"
        )
    names = _axis(selector, table.pop(selector))
    axes += [f"{role.name}.{selector}"] * (len(names) > 1)
    if selector != "file":
        refuse_unknown(selector, names, role.functions)
    for selected in (folder.read(str(name)) if selector == "file" else name for name in names):
        defaults = parts.defaults(role, selected)
        refuse_unknown(f"key for {selected}", table, [*defaults, "label"])
        if missing := [key for key, default in defaults.items() if default is REQUIRED and key not in table]:
            raise ValueError(f"{selected} needs {' and '.join(missing)}")
        choices = {}
        for key, given in table.items():
            is_axis = isinstance(given, list) and not (
                parts.takes_list(role, selected, key) and _is_flat(given)
            )
            axes += [f"{role.name}.{key}"] * is_axis
            choices[key] = [
                _value(role, key, v, defaults[key], folder) for v in _axis(key, given if is_axis else [given])
            ]
        _check_size(math.prod(map(len, choices.values())))
        for values in itertools.product(*choices.values()):
            changed = {
                key: value for key, value in zip(choices, values, strict=True) if value != defaults[key]
            }
            yield Part(selected, changed, None if label is None else str(label))


def _value(role: Role, key: str, value: Any, default: Any, folder: Folder) -> Any:
    if isinstance(value, dict) and role is SOLVER:
        return _assumed_prior(value, folder) if key == "prior" else _best(key, value)
    if key == "fresh":
        return value if value is False else checks.integer(key, 1 if value is True else value)
    if isinstance(default, bool) != isinstance(value, bool):
        raise ValueError(
            f"{key} is {value!r}; it must {'' if isinstance(default, bool) else 'not '}be true or false"
        )
    if key == "dtype":
        return checks.float_type(value).name
    if isinstance(value, str) and Path(value.rpartition(":")[0] or value).suffix[1:2].isalpha():
        return folder.read(value)
    return value


def _best(key: str, table: dict[str, Any]) -> Best:
    refuse_unknown(f"key of {key}", table, ["best", "by"])
    by = table.get("by", "nmse")
    refuse_unknown("measure to choose by", [by], ["nmse", "error_rate"])
    return Best(tuple(_axis(f"{key}.best", table.get("best", []))), by)


def _assumed_prior(table: dict[str, Any], folder: Folder) -> Part:
    first, *others = _read_table(ASSUMED_PRIOR, dict(table), folder, [])
    if others:
        raise ValueError("prior holds a list; to try several, give a list of tables")
    return first


def _length(signal: Part, matrix: Part) -> int:
    if isinstance(signal.selected, File) and isinstance(signal.selected.array, Operator):
        raise ValueError(f"[signal]: {signal.selected.name} holds an operator; it must hold signals")
    n = signal.values.get("n")
    if n is None and isinstance(signal.selected, File):
        source = matrix.selected if isinstance(matrix.selected, File) else signal.selected
        n = next((size for size in reversed(source.array.shape) if size > 1), 1)
    with context("[signal]"):
        n = checks.integer("n", n, most=MOST_ENTRIES)
        checks.integer("antennas", signal.values.get("antennas", 1), most=MOST_ENTRIES // n)
        return n


def _axis(key: str, value: Any) -> list[Any]:
    if value == []:
        raise ValueError(f"{key} is an empty list; it needs a value")
    return value if isinstance(value, list) else [value]


def _is_flat(values: list[Any]) -> bool:
    return not any(isinstance(value, list | str) for value in values)


def _check_size(points: int) -> None:
    if points > MOST_POINTS:
        raise ValueError(f"the grid has at least {points:,} points; a sweep takes at most {MOST_POINTS:,}")


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic | range):
        return np.asarray(value).tolist()
    if isinstance(value, Path):
        return str(value)
    raise ValueError(f"the specification holds {value!r}; it takes numbers, texts, lists and dictionaries")
