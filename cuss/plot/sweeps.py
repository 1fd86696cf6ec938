"""A sweep's table as curves with intervals, or as phase diagrams."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from cuss.plot.canvas import PALETTE, literal, new_figure, style
from cuss.sweep.parts import refuse_unknown
from cuss.sweep.prediction import PREDICTED, predicted_nmse
from cuss.sweep.table import MEASURES, Row, Table, short, sort_key

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_CURVES = 40
MOST_PANELS = 12
_LINEAR = ("success_rate", "not_converged")
_TITLES = {
    "matrix.m": "measurements m",
    "signal.n": "length n",
    "signal.p": "sparsity p",
    "noise_var": "noise variance",
    "sampling_ratio": "sampling ratio m / n",
}
_MARKERS = "osD^Pph*"
_DASHES = ("-", "--", ":", "-.")


def curves(
    table: Table,
    x: str | None = None,
    y: str = "nmse",
    *,
    title: str = "",
    log_x: bool | None = None,
    predict: bool = False,
) -> Figure:
    """The measure `y` against the column `x`, by default the numeric axis with the most values."""
    figure = new_figure(title, 6.4, 4.4)
    draw_curves(figure.subplots(), table, x, y, log_x=log_x, predict=predict)
    return figure


def draw_curves(
    axes: Axes,
    table: Table,
    x: str | None = None,
    y: str = "nmse",
    *,
    log_x: bool | None = None,
    legend: bool = True,
    order: Sequence[str] = (),
    predict: bool = False,
) -> None:
    """A curve for each combination of the other axes. On a log scale, a zero is drawn at its upper bound.

    `order` lists solvers in the order of their colours, so that several panels can agree.
    `predict` adds what state evolution says of the NMSE, where it applies.
    """
    refuse_unknown("measure", [y], MEASURES)
    x = x or _longest_axes(table, 1)[0]
    groups = _groups(table, [x], MOST_CURVES, "curves")
    logarithmic = y not in _LINEAR and any(row[y] > 0 or row.get(f"{y}_high", 0) > 0 for row in table.rows)
    kinds = list(dict.fromkeys([*order, *(_solver(rows[0]) for rows in groups.values())]))
    drawn = dict.fromkeys(kinds, 0)
    for number, (name, rows) in enumerate(groups.items()):
        kind = _solver(rows[0])
        colour, dash = (
            (kinds.index(kind), drawn[kind]) if len(kinds) > 1 else (number, number // len(PALETTE))
        )
        drawn[kind] += 1
        look = {"color": PALETTE[colour % len(PALETTE)], "linestyle": _DASHES[dash % len(_DASHES)]}
        marker = _MARKERS[(colour + dash) % len(_MARKERS)]
        _draw_curve(
            axes, sorted(rows, key=lambda row: sort_key(row.get(x))), x, y, logarithmic, look, marker, name
        )
    if predict:
        _draw_predictions(axes, groups.values(), x, y)
    style(axes, "")
    axes.set(xlabel=_title(x), ylabel=MEASURES[y], yscale="log" if logarithmic else "linear")
    if _spans_decades(table[x]) if log_x is None else log_x:
        axes.set_xscale("log")
    if any(line.get_marker() == "v" for line in axes.lines):
        axes.plot([], [], "v", color="grey", markerfacecolor="white", label="none seen: upper bound")
    if legend:
        beside: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1)} if len(groups) > 6 else {}
        axes.legend(frameon=False, fontsize=8, **beside)


def phase_diagram(
    table: Table,
    x: str | None = None,
    y: str | None = None,
    measure: str = "success_rate",
    *,
    title: str = "",
) -> Figure:
    """`measure` as colour over two numeric columns, with a panel for each combination of the other axes."""
    from matplotlib.colors import LogNorm, Normalize

    refuse_unknown("measure", [measure], MEASURES)
    spare = iter([] if x and y else [axis for axis in _longest_axes(table, 2) if axis not in (x, y)])
    x, y = x or next(spare), y or next(spare)
    panels = _groups(table, [x, y], MOST_PANELS, "panels")
    for column in (x, y):
        if not all(_is_number(value) for value in table[column]):
            raise ValueError(
                f"{column} is not a number in every row; a phase diagram needs two numeric columns"
            )
    positive = [value for value in table[measure] if 0 < value < math.inf]
    norm = Normalize(0, 1 if measure == "success_rate" else max(positive, default=1))
    if measure not in _LINEAR and len(set(positive)) > 1:
        norm = LogNorm(min(positive), max(positive), clip=True)

    across = min(len(panels), 3)
    down = -(-len(panels) // across)
    figure = new_figure(title, 1.2 + 3.8 * across, 0.4 + 3.6 * down)
    for number, (name, rows) in enumerate(panels.items(), start=1):
        axes = figure.add_subplot(down, across, number)
        xs, ys = (sorted({row[column] for row in rows}) for column in (x, y))
        cells = np.full((len(ys), len(xs)), np.nan)
        for row in rows:
            cells[ys.index(row[y]), xs.index(row[x])] = np.maximum(row[measure], norm.vmin or 0)
        mesh = axes.pcolormesh(_edges(xs), _edges(ys), cells, norm=norm, cmap="cividis", rasterized=True)
        axes.set_title(literal(name), fontsize=10)
        scales = ["log" if _spans_decades(values) else "linear" for values in (xs, ys)]
        axes.set(xlabel=_title(x), ylabel=_title(y), xscale=scales[0], yscale=scales[1])
    figure.colorbar(mesh, ax=figure.axes, label=MEASURES[measure])
    return figure


def _draw_curve(
    axes: Axes,
    rows: list[Row],
    x: str,
    y: str,
    logarithmic: bool,
    look: dict[str, Any],
    marker: str,
    name: str,
) -> None:
    places = [row.get(x) for row in rows]
    xs = np.array(places if all(map(_is_number, places)) else [literal(short(place)) for place in places])
    value, low, high = (
        np.array([row.get(y + end, row[y]) for row in rows], float) for end in ("", "_low", "_high")
    )
    unseen = (value == 0) & logarithmic
    value[unseen] = np.nan
    axes.plot(xs, value, marker=marker, markersize=4, linewidth=1.4, label=literal(name), **look)
    # A bar over more than two decades would say nothing, and squash all the rest.
    low, high = (np.maximum(low, value / 100), np.minimum(high, value * 100)) if logarithmic else (low, high)
    seen = np.isfinite(value)
    axes.vlines(xs[seen], low[seen], high[seen], color=look["color"], linewidth=0.9)
    bounds = np.array([row.get(f"{y}_high", 0) for row in rows], float)
    if (bounded := unseen & (bounds > 0)).any():
        axes.plot(xs[bounded], bounds[bounded], "v", color=look["color"], markerfacecolor="white")


def _draw_predictions(axes: Axes, curves: Iterable[list[Row]], x: str, y: str) -> None:
    if y != "nmse":
        raise ValueError(f"the measure is {y}; state evolution predicts nmse")
    label: str | None = "state evolution"
    for rows in curves:
        rows = sorted(rows, key=lambda row: sort_key(row.get(x)))
        values = np.array([predicted_nmse(row) for row in rows])
        if np.isfinite(values).any():
            values[values == 0] = np.nan
            axes.plot([row[x] for row in rows], values, "x-", color="black", linewidth=0.7, label=label)
            label = None
    if label:
        raise ValueError(f"no row has a prediction; {PREDICTED}")


def _groups(table: Table, along: list[str], most: int, what: str) -> dict[str, list[Row]]:
    """The rows, split by as few of the other axes as leave one row at each place, and named by those."""
    if not table.rows:
        raise ValueError("the table has no rows yet")
    table.check_columns(along)

    def distinct(columns: Sequence[str]) -> int:
        return len({tuple(row.get(column) for column in columns) for row in table.rows})

    naming = [axis for axis in table.axes if axis.endswith((".label", ".name", ".kind"))]
    others = [axis for axis in table.axes if axis not in along and distinct([axis]) > 1]
    for axis in sorted(others, key=lambda axis: (axis in naming, axis.endswith(".label"), -distinct([axis]))):
        rest = [other for other in others if other != axis]
        redundant = distinct([*along, *rest]) == distinct([*along, *others])
        if redundant and (axis not in naming or distinct(rest) == distinct(others)):
            others = rest
    groups: dict[tuple[Any, ...], list[Row]] = {}
    for row in table.rows:
        groups.setdefault(tuple(row.get(axis) for axis in others), []).append(row)
    if len(groups) > most:
        raise ValueError(
            f"that is {len(groups)} {what}, and {most} is the most; fix one of {', '.join(others)}"
        )
    return {_name(rows[0], others): rows for rows in groups.values()}


def _name(row: Row, axes: list[str]) -> str:
    words = [_solver(row)]
    for axis in axes:
        if (value := row.get(axis)) is not None and axis not in ("solver.name", "solver.label"):
            is_word = axis.endswith((".label", ".kind", ".prior", ".file")) and axis != "solver.prior"
            words.append(str(value) if is_word else f"{axis.rpartition('.')[2]} = {value}")
    return ", ".join(words)


def _title(column: str) -> str:
    return _TITLES.get(column) or literal(column.rpartition(".")[2])


def _solver(row: Row) -> str:
    return str(row.get("solver.label") or row["solver.name"])


def _longest_axes(table: Table, count: int) -> list[str]:
    numeric = [axis for axis in table.axes if all(map(_is_number, table[axis]))]
    if count == 1 and not numeric:
        return table.axes[:1]
    if len(numeric) < count:
        raise ValueError(
            f"a phase diagram needs two numeric axes; the table has {', '.join(numeric) or 'none'}"
        )
    return sorted(numeric, key=lambda axis: (-len(set(table[axis])), not axis.startswith("matrix")))[:count]


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _spans_decades(values: Sequence[Any]) -> bool:
    return all(_is_number(value) and value > 0 for value in values) and max(values) >= 100 * min(values)


def _edges(centres: list[float]) -> np.ndarray:
    if _spans_decades(centres):
        return np.exp(_edges_between(np.log(centres)))
    return _edges_between(np.array(centres, float))


def _edges_between(centres: np.ndarray) -> np.ndarray:
    if len(centres) == 1:
        return centres + np.array([-0.5, 0.5]) * (abs(centres[0]) or 1)
    middles = (centres[1:] + centres[:-1]) / 2
    return np.concatenate([[2 * centres[0] - middles[0]], middles, [2 * centres[-1] - middles[-1]]])
