"""The `cuss` command. Each subcommand has a file, and parses, calls the library and prints."""

import click

from cuss import __version__
from cuss.cli.console import OneLineErrors
from cuss.cli.demo import demo
from cuss.cli.info import info
from cuss.cli.matrix import matrix
from cuss.cli.solve import solve
from cuss.cli.sweep import plot, show, sweep
from cuss.cli.threshold import threshold


@click.group(
    cls=OneLineErrors,
    commands=[demo, info, solve, matrix, threshold, sweep, show, plot],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, message="cuss %(version)s")
def main() -> None:
    """Compressed sensing, on a GPU if there is one."""
