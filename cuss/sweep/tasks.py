"""The work that a process or a cluster's worker does: check a point, tune it, or run one block of it."""

import math
import platform
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cuss import __version__, learn
from cuss.device import Array, checks, namespace
from cuss.metrics import best_threshold, energies
from cuss.solvers import Result
from cuss.sweep.experiment import Experiment, Trials
from cuss.sweep.parts import NETWORK, Best
from cuss.sweep.point import Point
from cuss.sweep.tally import Tally, counts

_MOST_CANDIDATES = 1000


@dataclass(frozen=True)
class Tuning:
    """What was decided before the first reported trial."""

    threshold: float
    """An entry is detected if its score exceeds this."""
    by_group: bool = False
    """Whether the score is the norm of the entry's group."""
    chosen: dict[str, Any] = field(default_factory=dict)
    model: bytes | None = None
    """A trained network, as its file would hold it."""


@dataclass(frozen=True)
class Block:
    trials: range
    tally: Tally
    device: str
    version: str


def check(point: Point, device: str) -> int:
    """Refuse what would fail later, by solving no signals at all. Returns the number of measurements."""
    experiment = Experiment(point, device)
    if point.solver.selected == NETWORK:
        learn.check(**(arguments := experiment.training()))
        _given_threshold(point)
        return arguments["m"]
    candidates = experiment.candidates()
    if len(candidates) > _MOST_CANDIDATES:
        raise ValueError(
            f"best gives {len(candidates):,} combinations; it takes at most {_MOST_CANDIDATES:,}"
        )
    nothing = next(experiment.draw(range(0)))
    results = [experiment.solve(nothing, experiment.keywords(chosen))[0] for chosen in candidates]
    to_tune = _fixed_threshold(point, results[0]) is None or candidates != [{}]
    if to_tune and not experiment.prior and not experiment.held_out:
        raise ValueError(
            "a threshold or a best value is to be chosen, and no signal of the file is held out for that; "
            "set holdout in [signal], or give the solver a threshold"
        )
    return nothing.A.shape[0]


def tune(point: Point, device: str | None) -> Tuning:
    """Choose the threshold and the values marked `best`, on trials that are never reported."""
    experiment = Experiment(point, device)
    if point.solver.selected == NETWORK:
        model, given = learn.train(**experiment.training()), _given_threshold(point)
        return Tuning(given if isinstance(given, float) else model.threshold, model=model.to_bytes())
    candidates = experiment.candidates()
    empty, _ = experiment.solve(next(experiment.draw(range(0))), experiment.keywords(candidates[0]))
    fixed = _fixed_threshold(point, empty)
    if fixed is not None and candidates == [{}]:
        return Tuning(fixed)
    by_errors = any(
        isinstance(value, Best) and value.by == "error_rate" for value in point.solver.values.values()
    )
    xp, ranked = experiment.xp, []
    for chosen in candidates:
        keywords = experiment.keywords(chosen)
        pooling = [False, True] if fixed is None and keywords.get("groups") is not None else [False]
        error, actives, scores = 0.0, [], []
        for batch in (b for trials in point.tuning_blocks() for b in experiment.draw(trials, tuning=True)):
            result, _ = experiment.solve(batch, keywords)
            error += float(_errors(result, batch).sum())
            actives.append(batch.active)
            scores.append([_scores(result, keywords, by_group) for by_group in pooling])
        active = xp.concatenate(actives)
        for by_group, pieces in zip(pooling, zip(*scores, strict=True), strict=True):
            score = xp.concatenate(pieces)
            threshold = best_threshold(score, active) if fixed is None else fixed
            wrong = int(((score > threshold) != active).sum())
            ranked.append(
                ((wrong, error) if by_errors else (error, wrong), Tuning(threshold, by_group, chosen))
            )
    return min(ranked, key=lambda pair: pair[0])[1]


def run_block(point: Point, tuning: Tuning, trials: range, device: str | None) -> Block:
    experiment = Experiment(point, device, tuning.model)
    keywords, rows, seconds = experiment.keywords(tuning.chosen), [], 0.0
    for batch in experiment.draw(trials):
        result, taken = experiment.solve(batch, keywords)
        detected = _scores(result, keywords, tuning.by_group) > tuning.threshold
        rows.append(
            counts(
                _errors(result, batch),
                _estimated(result, batch),
                detected,
                batch.active,
                result,
                point.success_below,
            )
        )
        seconds += taken
    tally = Tally.of(experiment.xp.concatenate(rows, axis=1), point.n * point.antennas, seconds)
    return Block(trials, tally, _device_name(experiment), __version__)


def _fixed_threshold(point: Point, result: Result) -> float | None:
    """The threshold, if none is to be tuned. A posterior probability is cut at a half."""
    given = _given_threshold(point)
    if given is None and result.activity is not None:
        return 0.5
    return given if isinstance(given, float) else None


def _given_threshold(point: Point) -> float | str | None:
    given = point.solver.values.get("threshold")
    if given in (None, "best"):
        return given
    if isinstance(given, str | Best):
        raise ValueError(f"threshold is {given!r}; it must be a number or 'best'")
    return checks.real("threshold", given)


def _estimated(result: Result, trials: Trials) -> Array | None:
    """The true signals as rows, or None if the solver gives one power for all antennas in their place."""
    return _flat(trials.x) if result.x.shape == trials.x.shape else None


def _flat(x: Array) -> Array:
    return x.reshape(len(x), math.prod(x.shape[1:]))


def _errors(result: Result, trials: Trials) -> Array:
    """`‖estimate - x‖²`. An estimate that is not finite counts as zero. Powers have no error."""
    if (x := _estimated(result, trials)) is None:
        return namespace(trials.x).zeros(len(trials.x))
    with np.errstate(all="ignore"):
        errors = energies(_flat(result.x) - x)
    xp = namespace(errors)
    return errors if (finite := xp.isfinite(errors)).all() else xp.where(finite, errors, energies(x))


def _scores(result: Result, keywords: dict[str, Any], by_group: bool) -> Array:
    xp = namespace(result.x)
    scores = abs(result.x) if result.activity is None else result.activity
    if scores.ndim == 3:
        scores = xp.sqrt(energies(scores))
    if not xp.isfinite(scores).all():
        scores = xp.where(xp.isfinite(scores), scores, 0)
    if not by_group:
        return scores
    _, label, sizes = np.unique(np.ravel(keywords["groups"]), return_inverse=True, return_counts=True)
    running = xp.cumsum(scores[:, xp.asarray(np.argsort(label))].astype(np.float64) ** 2, axis=1)
    totals = xp.diff(running[:, xp.asarray(sizes.cumsum() - 1)], axis=1, prepend=0)
    return xp.sqrt(xp.maximum(totals, 0))[:, xp.asarray(label)]


def _device_name(experiment: Experiment) -> str:
    if (xp := experiment.xp) is np:
        return f"CPU ({platform.machine()})"
    return xp.cuda.runtime.getDeviceProperties(xp.cuda.Device().id)["name"].decode()
