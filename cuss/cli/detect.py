"""`cuss detect`."""

import math
import os
from typing import Any

import click
import numpy as np

from cuss import io, learn
from cuss.cli import files
from cuss.cli.console import counted, device_option, note, progress_bar
from cuss.solvers import mmse_on_support


@click.command()
@click.argument("model_file", metavar="MODEL")
@click.argument("measurements")
@click.option("-o", "--output", metavar="FILE", help="Where the results go.  [default: stdout, as CSV]")
@click.option("--activity", is_flag=True, help="Write probabilities in place of 0 and 1.")
@click.option("--channels", metavar="FILE", help="Also write the MMSE channels of the detected devices.")
@click.option("--signals", type=click.Choice(["rows", "columns"]), help="How a square file holds them.")
@device_option
@files.text_options()
def detect(
    model_file: str,
    measurements: str,
    output: str | None,
    activity: bool,
    channels: str | None,
    signals: str | None,
    device: str | None,
    **options: Any,
) -> None:
    """Say which devices are active, as 0 or 1 for each.

    MODEL comes from cuss train. MEASUREMENTS holds one signal to a row or to a column, and the results are
    laid out the same way. FILE:NAME picks a variable of a .mat or .npz file.
    """
    source = files.Source.parse(measurements, options)
    files.check_distinct([output, channels], [source, files.Source(model_file, None, "", {})])
    if output and channels and os.path.realpath(output) == os.path.realpath(channels):
        raise ValueError(f"-o and --channels both name {output}; each needs a file of its own")
    for path in (channels, output if activity else None):
        if path and path.lower().endswith(".alist"):
            raise ValueError(f"{path}: an alist file holds only zeros and ones; use .npy, .mat or .csv")
    model = learn.load(model_file)
    m, n = model.matrix.shape
    y, layout = files.read_signals(source, m, signals)
    files.check_shape(output, (*y.shape[:-1], n))
    if channels:
        io.check_output(channels, (*y.shape[:-1], n))

    count = math.prod(y.shape[:-1])
    with progress_bar(count, "detecting") as bar:
        answer = (model.activity if activity else model.detect)(y, device, progress=bar.update)
    detected = answer > model.threshold if activity else answer
    if channels:
        with progress_bar(count, "channels") as bar:
            estimate = mmse_on_support(
                model.matrix,
                y,
                detected,
                model.noise_var,
                model.signal_var,
                device=device,
                progress=bar.update,
            )
        files.write_signals(channels, estimate.x, layout)
    files.write_signals(output, answer if activity else answer.view(np.uint8), layout)
    note(f"{source}: {counted(count, 'signal')} of {m} measurements, as {layout}")
    note(f"{detected.sum() / count:.3g} of {n} devices are active on average")
