"""`cuss solve`."""

import inspect
import math
import os
import re
from typing import Any

import click
import numpy as np

from cuss import io, plot
from cuss.cli import files
from cuss.cli.console import FAILED, counted, device_option, note, progress_bar
from cuss.device import Array, checks, is_sparse, select
from cuss.matrices.bases import check_shape, from_coefficients, in_basis
from cuss.matrices.operator import Operator
from cuss.metrics import energies
from cuss.priors import BernoulliGaussian, GaussianMixture, Prior
from cuss.solvers import SOLVERS
from cuss.solvers.problem import takes_antennas
from cuss.solvers.result import Result, Status

_KEYWORDS = {
    "sparsity": "prior",
    "signal_var": "prior",
    "small_var": "prior",
    "gains": "prior",
    "group_size": "groups",
}
"""The solver's keyword for each option that it does not take by name."""

_FAILURES = {
    Status.MAX_ITER: "reached the limit that --max-iter raises",
    Status.DIVERGED: "diverged",
    Status.STALLED: "stalled",
}


@click.command(
    epilog="The flags for text files apply to MEASUREMENTS. The other inputs have their own, such as "
    "--matrix-header and --groups-header."
)
@click.argument("matrix")
@click.argument("measurements")
@click.option("-o", "--output", metavar="FILE", help="Where the signals go.  [default: stdout, as CSV]")
@click.option("--activity", metavar="FILE", help="Where each entry's probability of being active goes.")
@click.option("--plot", "picture", metavar="FILE", help="Draw the first signals, as .png, .pdf or .svg.")
@click.option("--signals", type=click.Choice(["rows", "columns"]), help="How a square file holds them.")
@click.option("--basis", metavar="NAME", help="Where the signals are sparse: dct, or a wavelet such as db4.")
@click.option("--shape", "sides", metavar="ROWSxCOLUMNS", help="A signal is an image, flattened row by row.")
@click.option("--solver", type=click.Choice(list(SOLVERS)), default="amp", show_default=True)
@click.option("--sparsity", type=float, help="Share of non-zeros, for a fixed prior.  [default: learned]")
@click.option("--signal-var", type=float, help="Their variance.  [default: from the measurements' energy]")
@click.option("--gains", metavar="FILE", help="Their variance for each column: a path gain per device.")
@click.option("--small-var", type=float, help="The variance of the other entries.  [default: 0]")
@click.option("--noise-var", type=float, help="Noise variance per measurement.  [default: learned, or 0]")
@click.option("--lam", type=float, help="Weight of the l1 penalty.")
@click.option("--group-lam", type=float, help="Weight of the group penalty.")
@click.option("--groups", metavar="FILE", help="A group label for each column of the matrix.")
@click.option("--group-size", type=click.IntRange(1), metavar="N", help="Group every N adjacent columns.")
@click.option("--messages", type=click.Choice(["density", "gaussian"]), help="What csbp passes.")
@click.option("--peel", is_flag=True, default=None, help="Use the stronger rules of lm2.")
@click.option("--erased", is_flag=True, default=None, help="For lm2, NaN marks an erased measurement.")
@click.option("--max-iter", type=int, help="Most iterations for a signal.")
@click.option("--tol", type=float, help="Tolerance of the solver's stopping rule.")
@device_option
@files.text_options()
@files.text_options("matrix-", hidden=True)
@files.text_options("groups-", hidden=True)
@files.text_options("gains-", hidden=True)
def solve(
    matrix: str,
    measurements: str,
    output: str | None,
    activity: str | None,
    picture: str | None,
    signals: str | None,
    basis: str | None,
    sides: str | None,
    solver: str,
    device: str | None,
    **options: Any,
) -> None:
    """Recover sparse signals x from y = A x + noise.

    MATRIX holds A and MEASUREMENTS holds y, one signal to a row or to a column; the results are laid out
    the same way. FILE:NAME picks a variable of a .mat or .npz file. If a signal does not converge, the
    results are still written and the exit code is 1.

    For a solver that takes several antennas, an m x antennas matrix is one trial, and a 3-D array holds
    several along its first or its last axis.
    """
    sources = [files.Source.parse(matrix, options, "matrix-"), files.Source.parse(measurements, options)]
    for name in ("groups", "gains"):
        if options[name] is not None:
            options[name] = files.Source.parse(options[name], options, f"{name}-")
            sources.append(options[name])
    options = {name: value for name, value in options.items() if value is not None}
    _check_options(solver, options)
    antennas = takes_antennas(SOLVERS[solver])
    if antennas and basis:
        raise ValueError(f"--solver {solver} does not take --basis")
    _check_outputs(output, activity, picture, sources)
    place = "the CPU" if select(device) is np else "the GPU"

    A = files.read_matrix(sources[0])
    m, n = A.shape
    if antennas:
        y, layout = files.read_trials(sources[1], m, signals)
        batch, write = y.shape[:-2], files.write_trials
        held = (
            f"{counted(math.prod(batch), 'trial')} of {m} measurements at {counted(y.shape[-1], 'antenna')}"
        )
    else:
        y, layout = files.read_signals(sources[1], m, signals, allow_nan="erased" in options)
        batch, write = y.shape[:-1], files.write_signals
        held = f"{counted(math.prod(batch), 'signal')} of {m} measurements, as {layout}"
    image = _parse_shape(sides, n)
    sensing = in_basis(A, basis, image) if basis else A
    keywords = _keywords(solver, options, sensing, y.swapaxes(-1, -2) if antennas else y)
    shape = (*batch, n)
    if antennas or activity:
        # Solving nothing shows what this solver gives, before any work.
        nothing = np.empty((0, *y.shape[len(batch) :]), y.dtype)
        shared = {key: value for key, value in keywords.items() if key != "erased"}
        form = SOLVERS[solver](sensing, nothing, device=device, **shared)
        shape = (*batch, *form.x.shape[1:])
        if activity and form.activity is None:
            hint = " without --gains" if "gains" in _parameters(solver) else ""
            raise ValueError(f"--solver {solver} gives no --activity{hint}")
        if activity:
            files.check_shape(activity, (*batch, n))
    files.check_shape(output, shape)
    with progress_bar(math.prod(batch), f"{solver}, {m} x {n}") as bar:
        result = SOLVERS[solver](sensing, y, device=device, progress=bar.update, **keywords)
    x = from_coefficients(result.x, basis, image) if basis else result.x

    write(output, x, layout)
    if activity and result.activity is not None:
        write(activity, result.activity, layout)
    if picture:
        title = f"Recovered from {sources[1]} by {solver}"
        drawn = np.sqrt(energies(x) / x.shape[-1]) if x.ndim > len(batch) + 1 else x
        plot.save(picture, plot.signals(drawn, title=title, converged=result.converged, shape=image))
    # Nothing is said before the solver has accepted its arguments, so that a refusal is the only line.
    note(f"{sources[0]}: a {m} x {n} matrix")
    note(f"{sources[1]}: {held}")
    note(f"{solver} on {place}: {_outcome(result)}")
    if not result.converged.all():
        raise SystemExit(FAILED)


def _parse_shape(sides: str | None, n: int) -> tuple[int, ...]:
    if sides and not re.fullmatch(r"\s*\d+(\s*[xX×, ]\s*\d+)*\s*", sides):
        raise ValueError(f"--shape is {sides!r}; it must be whole numbers, as in 128x128")
    return check_shape([int(side) for side in re.findall(r"\d+", sides)] if sides else None, n)


def _parameters(solver: str) -> dict[str, inspect.Parameter]:
    """Those that follow A and y."""
    return dict(list(inspect.signature(SOLVERS[solver]).parameters.items())[2:])


def _check_options(solver: str, options: dict[str, Any]) -> None:
    """Hold the options against the solver's signature."""
    parameters = _parameters(solver)
    keywords = {name: name if name in parameters else _KEYWORDS.get(name, name) for name in options}
    for name, keyword in keywords.items():
        if keyword not in parameters:
            raise ValueError(f"--solver {solver} does not take {_flag(name)}")
    for keyword, parameter in parameters.items():
        if parameter.default is parameter.empty and keyword not in keywords.values():
            raise ValueError(
                f"--solver {solver} needs {_flag('sparsity' if keyword == 'prior' else keyword)}"
            )
    for name in ("signal_var", "small_var", "gains"):
        if keywords.get(name) == "prior" and "sparsity" not in options:
            raise ValueError(f"{_flag(name)} needs --sparsity")
    if "gains" in options and options.keys() & {"signal_var", "small_var"}:
        raise ValueError("--gains sets the variances; it goes with neither --signal-var nor --small-var")
    if "groups" in options and "group_size" in options:
        raise ValueError("--groups and --group-size both set the groups; give one of them")
    if ("groups" in keywords.values()) != ("group_lam" in options):
        raise ValueError("a group penalty needs both --group-lam and one of --groups and --group-size")


def _check_outputs(
    output: str | None, activity: str | None, picture: str | None, inputs: list[files.Source]
) -> None:
    for path in (path for path in (output, activity) if path is not None):
        io.check_output(path)
        if path.lower().endswith(".alist"):
            raise ValueError(f"{path}: an alist file holds only zeros and ones; use .npy, .mat or .csv")
    if picture is not None:
        plot.check_output(picture)
    if output and activity and os.path.realpath(output) == os.path.realpath(activity):
        raise ValueError(f"-o and --activity both name {output}; they need a file each")
    files.check_distinct([output, activity, picture], inputs)


def _keywords(solver: str, options: dict[str, Any], A: Array, y: np.ndarray) -> dict[str, Any]:
    keywords = {name: value for name, value in options.items() if name not in _KEYWORDS}
    n = A.shape[1]
    if "gains" in options:
        gains = checks.reals(str(options["gains"]), files.read_per_column(options["gains"], n))
        if gains.shape not in ((), (n,)):
            raise ValueError(
                f"{options['gains']} has shape {gains.shape}; it must hold {n} gains, one a column"
            )
        if "gains" in _parameters(solver):
            keywords["gains"] = gains
        else:
            keywords["prior"] = BernoulliGaussian(_share(options["sparsity"]), gains)
    elif "sparsity" in options:
        keywords["prior"] = _prior(
            options["sparsity"], options.get("signal_var"), options.get("small_var"), A, y
        )
    if "erased" in options:
        keywords["erased"] = np.isnan(y)
    if "group_size" in options:
        keywords["groups"] = np.arange(n) // min(options["group_size"], n)
    if "groups" in options:
        keywords["groups"] = files.read_per_column(options["groups"], n)
    return keywords


def _share(sparsity: float) -> float:
    if not 0 < sparsity <= 1:
        raise ValueError(
            f"--sparsity is {sparsity}; it must be a share of the entries, above 0 and at most 1"
        )
    return sparsity


def _prior(sparsity: float, variance: float | None, small: float | None, A: Array, y: np.ndarray) -> Prior:
    sparsity = _share(sparsity)
    if variance is None:
        # E‖y‖² = sparsity · variance · ‖A‖², but for the noise. Zeros leave the scale open.
        measured, gain = _energy(y) * y.shape[-1] / y.size, _energy(A)
        variance = measured / (sparsity * gain) if measured and gain else 1
    variance = checks.real("--signal-var", variance)
    if small:
        return GaussianMixture(
            [1 - sparsity, sparsity], [checks.real("--small-var", small, most=variance), variance]
        )
    return BernoulliGaussian(sparsity, variance)


def _energy(array: Array) -> float:
    if isinstance(array, Operator):  # from a file, so its columns have norm 1
        return array.shape[1]
    return float(energies(array.data if is_sparse(array) else array).sum())


def _outcome(result: Result) -> str:
    total = counted(result.status.size, "signal")
    failures = {cause: int(np.sum(result.status == status)) for status, cause in _FAILURES.items()}
    if not any(failures.values()):
        return f"{total} converged within {counted(int(result.iterations.max()), 'iteration')}"
    causes = ", ".join(f"{count:,} {cause}" for cause, count in failures.items() if count)
    if result.verified is not None:
        causes += f"; {int((~result.verified).sum()):,} entries are unverified, and written as 0"
    return f"{sum(failures.values()):,} of {total} did not converge ({causes})"


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
