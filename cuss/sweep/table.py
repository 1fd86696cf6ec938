"""The results of a sweep as a table: a column for each axis, then the trials and the measures."""

import csv
import io
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from cuss import learn
from cuss.io.atomic import PathLike
from cuss.sweep.parts import refuse_unknown
from cuss.sweep.store import Run, Store, StoredPoint, opened
from cuss.sweep.tally import Estimate, Tally

Row: TypeAlias = dict[str, Any]

MEASURES = {
    "nmse": "normalised mean squared error",
    "median_rmse": "median RMSE",
    "success_rate": "success rate",
    "error_rate": "error rate",
    "missed_rate": "missed detections",
    "false_alarm_rate": "false alarms",
    "iterations": "iterations",
    "not_converged": "signals that did not converge",
    "time": "seconds a signal",
}
"""The columns that can be plotted, and what to call them. All but the last two have `_low` and `_high`."""

_COUNTS = ("successes", "errors", "entries", "missed", "active", "false_alarms", "inactive")
_SELECTORS = {"signal": "signal.prior", "matrix": "matrix.kind", "solver": "solver.name"}


@dataclass(frozen=True)
class Table:
    axes: list[str]
    rows: list[Row]
    """One for each point that has trials. Beside `columns`, a row holds all the settings of its point."""
    columns: list[str]
    runs: list[Run]
    """When the file was added to, by which version, and from which specification."""

    def __getitem__(self, column: str) -> list[Any]:
        self.check_columns([column])
        return [row.get(column) for row in self.rows]

    def check_columns(self, names: Iterable[str]) -> None:
        refuse_unknown(
            "column", list(names), dict.fromkeys([*self.columns, *(k for row in self.rows for k in row)])
        )

    def where(self, conditions: dict[str, Any]) -> "Table":
        """The rows with these values, as in `table.where({"solver.name": "amp"})`."""
        self.check_columns(conditions)
        rows = [row for row in self.rows if all(_same(row.get(k), v) for k, v in conditions.items())]
        if not rows:
            raise ValueError(f"no row has {' and '.join(f'{k} = {v}' for k, v in conditions.items())}")
        return replace(self, rows=rows)

    def model(self) -> learn.Model:
        """The trained network of a table that `where` has narrowed to that one row."""
        if len(self.rows) != 1 or not self.rows[0]["model"]:
            raise ValueError(f"the table has {len(self.rows)} rows; narrow it to the one row of a network")
        return learn.from_bytes(self.rows[0]["model"])

    def to_csv(self) -> str:
        text = io.StringIO()
        lines: list[list[Any]] = [
            self.columns,
            *([row.get(column) for column in self.columns] for row in self.rows),
        ]
        csv.writer(text, lineterminator="\n").writerows([_cell(value) for value in line] for line in lines)
        return text.getvalue()

    def __str__(self) -> str:
        shown = [*self.axes, "trials", *MEASURES, *(c for c in self.columns if c.startswith("best."))]
        lines = [shown, *([short(row.get(column)) for column in shown] for row in self.rows)]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        return "\n".join("  ".join(map(str.rjust, line, widths)) for line in lines)


def load(path: PathLike) -> Table:
    """The table of a results file, which a sweep may still be adding to."""
    with opened(path) as store:
        found = [(point, measures) for point in store.points() if (measures := _measures(store, point))]
        runs = store.runs()
    axes = _axes([point for point, _ in found])
    found.sort(key=lambda pair: [sort_key(pair[0].labels.get(axis)) for axis in axes])
    columns = dict.fromkeys([*axes, "trials", *(column for _, measures in found for column in measures)])
    columns.pop("model", None)
    return Table(axes, [point.labels | measures for point, measures in found], list(columns), runs)


def short(value: Any) -> str:
    """A value for the eye."""
    if isinstance(value, float):
        return "-" if math.isnan(value) else f"{value:.4g}"
    return "-" if value is None else "".join(c if c.isprintable() else " " for c in str(value))


def sort_key(value: Any) -> tuple[int, Any]:
    return (0, value) if isinstance(value, int | float) else (1, "" if value is None else str(value))


def _measures(store: Store, point: StoredPoint) -> Row | None:
    total: Tally | None = None
    devices, versions = set(), set()
    for block in store.blocks(point.key):
        total = total + block.tally if total else block.tally
        devices.add(str(block.device))
        versions.add(str(block.version))
    if total is None or (tuning := store.tuning(point.key)) is None:
        return None
    estimates = {
        "nmse": total.ratio("error", "energy"),
        "median_rmse": total.median_rmse(),
        "success_rate": total.rate("successes", "trials"),
        "error_rate": total.rate("errors", "entries"),
        "missed_rate": total.rate("missed", "active"),
        "false_alarm_rate": total.rate("false_alarms", "inactive"),
        "iterations": total.ratio("iterations", "trials"),
    }
    if not total.has_estimates:
        estimates |= dict.fromkeys(("nmse", "median_rmse", "success_rate"), Estimate(*3 * [math.nan]))
    trials = int(total.total("trials"))
    row: Row = {"trials": trials}
    for name, (value, low, high) in estimates.items():
        row |= {name: value, f"{name}_low": low, f"{name}_high": high}
    row |= {"not_converged": int(total.total("not_converged")), "time": total.seconds / trials}
    row |= {name: int(total.total(name)) for name in _COUNTS}
    if not total.has_estimates:
        row["successes"] = math.nan
    row |= {
        "sampling_ratio": point.measurements * trials / total.total("entries"),
        "threshold": tuning.threshold,
    }
    row |= {"device": " + ".join(sorted(devices)), "version": " + ".join(sorted(versions))}
    row["model"] = tuning.model
    return row | {f"best.{key}": value for key, value in tuning.chosen.items()}


def _axes(points: list[StoredPoint]) -> list[str]:
    """The keys that were lists, and those that tell two points of the same kind apart."""
    axes = {"solver.name", *(axis for point in points for axis in point.axes)}
    keys = dict.fromkeys(key for point in points for key in point.labels)
    for key in keys:
        selector = _SELECTORS.get(key.partition(".")[0])
        seen: dict[Any, set[Any]] = {}
        for point in points:
            kind = (
                None
                if selector in (None, key) or key.endswith(".label")
                else point.labels.get(selector or "")
            )
            seen.setdefault(str(kind), set()).add(sort_key(point.labels.get(key)))
        if any(len(values) > 1 for values in seen.values()):
            axes.add(key)
    rank = {"signal": 0, "matrix": 1, "solver": 3}
    order = {key: (rank.get(key.partition(".")[0], 2), key not in _SELECTORS.values(), key) for key in axes}
    return sorted(axes, key=order.__getitem__)


def _same(value: Any, wanted: Any) -> bool:
    if isinstance(wanted, str) and isinstance(value, int | float) and not isinstance(value, bool):
        try:
            return float(wanted) == value
        except ValueError:
            return False
    return value == wanted or (isinstance(value, bool) and str(value).lower() == str(wanted).lower())


def _cell(value: Any) -> Any:
    """A spreadsheet would run a text that starts like a formula."""
    if isinstance(value, str) and value.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r", "\n")):
        return f"'{value}"
    return None if isinstance(value, float) and math.isnan(value) else value
