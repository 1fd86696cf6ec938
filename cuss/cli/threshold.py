"""`cuss threshold`."""

import math
from typing import Any

import click

from cuss import theory
from cuss.cli import files
from cuss.cli.console import FAILED, device_option
from cuss.device import checks
from cuss.theory.density import PRECISION


@click.command()
@click.argument("degrees", nargs=-1, type=int, metavar="[DL DR]")
@click.option("--chain", "chains", multiple=True, metavar="N[,N...]", help="Couple this many positions.")
@click.option("--base", metavar="FILE", help="A base matrix of edge counts, in place of DL and DR.")
@click.option(
    "--channel",
    type=click.Choice(["lm2", "bec"]),
    default="lm2",
    show_default=True,
    help="The sparsity that LM2 recovers, or the erasures that belief propagation corrects.",
)
@click.option("--erasure", type=float, help="Share of erased entries, for lm2.  [default: 0]")
@click.option("--precision", type=float, default=PRECISION, show_default=True, help="Largest error allowed.")
@click.option("--max-iter", type=int, help="Most iterations for a graph.")
@device_option
@files.text_options()
def threshold(
    degrees: tuple[int, ...],
    chains: tuple[str, ...],
    base: str | None,
    channel: str,
    erasure: float | None,
    precision: float,
    max_iter: int | None,
    device: str | None,
    **text: Any,
) -> None:
    """Find decoding thresholds by density evolution.

    DL and DR are the degrees of variables and checks. Several chain lengths give a row each. If a threshold
    falls short of the precision, it is printed with the precision reached and the exit code is 1.
    """
    if channel == "bec" and erasure is not None:
        raise ValueError("--channel bec finds the erasure probability itself; it does not take --erasure")
    source = files.Source.parse(base, text) if base else None
    graphs = files.read_graphs(degrees, _lengths(chains), source)

    keywords: dict[str, Any] = {"precision": precision, "max_iter": max_iter, "device": device}
    if channel == "lm2":
        keywords["erasure"] = checks.real("--erasure", erasure or 0, 0, 1)
    find = theory.lm2_threshold if channel == "lm2" else theory.bec_threshold
    found = find(list(graphs.values()), **keywords)

    digits = 1 - math.floor(math.log10(precision))
    rows = [("graph", "sampling ratio", f"{channel} threshold", "precision")]
    for i, (name, graph) in enumerate(graphs.items()):
        rows.append((name, f"{graph.sampling_ratio:.6f}", *_rounded(found[i], max(digits, 4))))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        click.echo("  ".join(map(str.ljust, row, widths)).rstrip())
    if (found.precision > precision).any():
        raise SystemExit(FAILED)


def _lengths(chains: tuple[str, ...]) -> list[int]:
    given = ",".join(chains)
    try:
        return [int(length) for length in given.split(",")] if chains else []
    except ValueError:
        raise ValueError(f"--chain is {given!r}; it must be whole numbers, with commas between") from None


def _rounded(value: theory.Threshold, digits: int) -> tuple[str, str]:
    """The threshold and its precision as text, such that the printed interval holds the bracket."""
    shown = round(value, digits)
    reach = math.ceil(max(shown - value.lower, value.upper - shown) * 10**digits) / 10**digits
    return f"{shown:.{digits}f}", f"{reach:.{digits}f}"
