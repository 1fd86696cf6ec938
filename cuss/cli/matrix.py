"""`cuss matrix`."""

from typing import Any

import click

from cuss import io, matrices
from cuss.cli import files
from cuss.cli.console import note
from cuss.matrices.sparse import ENTRIES


@click.command()
@click.argument("degrees", nargs=-1, type=int, metavar="[DL DR]")
@click.option("-o", "--output", metavar="FILE", required=True, help=".mtx, .mat and .npz keep it sparse.")
@click.option("--lift", type=int, metavar="SIZE", required=True, help="Copies of each node.")
@click.option("--chain", type=int, help="Couple so many positions.")
@click.option("--base", metavar="FILE", help="Any base matrix of edge counts, in place of the degrees.")
@click.option("--sbb", is_flag=True, help="Instead, a matrix of the same shape with DR random entries a row.")
@click.option("--entries", type=click.Choice(ENTRIES), help="[default: signs, or ones for .alist]")
@click.option("--seed", type=int, default=0, show_default=True)
@files.text_options(hidden=True)
def matrix(
    degrees: tuple[int, ...],
    output: str,
    lift: int,
    chain: int | None,
    base: str | None,
    sbb: bool,
    entries: str | None,
    seed: int,
    **text: Any,
) -> None:
    """Write a sparse measurement matrix with DL entries in a column and DR in a row."""
    io.check_output(output)
    entries = entries or ("ones" if output.lower().endswith(".alist") else "signs")
    source = files.Source.parse(base, text) if base else None
    files.check_distinct([output], [source] if source else [])
    (graph,) = files.read_graphs(degrees, () if chain is None else (chain,), source).values()
    if sbb:
        if base:
            raise ValueError("--sbb takes its row weight from DR; give the degrees in place of --base")
        m, n = (lift * size for size in graph.base.shape)
        H = matrices.sbb(m, n, degrees[1], seed, entries=entries)
    else:
        H = graph.lift(lift, seed, entries=entries)
    io.save(output, H)
    note(
        f"{output}: {H.shape[0]} x {H.shape[1]}, {H.nnz:,} entries, sampling ratio {graph.sampling_ratio:.4g}"
    )
