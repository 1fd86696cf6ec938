"""`cuss info`."""

import platform
from importlib import metadata

import click
import numpy as np

from cuss import __version__
from cuss.cli.console import FAILED
from cuss.cli.kernel_checks import CHECKS, compare
from cuss.device import cuda_problem, select

_PACKAGES = ("numpy", "scipy", "matplotlib", "h5py", "torch")


@click.command()
@click.option("--check", is_flag=True, help="Run each CUDA kernel and compare its answer with NumPy's.")
def info(check: bool) -> None:
    """Show what is installed and what is used."""
    facts = {
        "cuss": __version__,
        "python": platform.python_version(),
        **{package: _version(package) for package in _PACKAGES},
        "gpu": _gpu(),
        "device": "cpu (NumPy)" if select() is np else "cuda (CuPy)",
    }
    for name, fact in facts.items():
        click.echo(f"{name:<13}{fact}")
    if check:
        _check_kernels()


def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "not installed"


def _gpu() -> str:
    if problem := cuda_problem():
        return f"none: {problem}"
    cupy = select("cuda")
    device = cupy.cuda.Device()
    name = cupy.cuda.runtime.getDeviceProperties(device.id)["name"].decode()
    return f"{name}, {device.mem_info[1] / 2**30:.0f} GiB, CuPy {cupy.__version__}"


def _check_kernels() -> None:
    if problem := cuda_problem():
        raise ValueError(f"--check needs a GPU, but {problem}")
    click.echo()
    all_passed = True
    for name, compute in CHECKS.items():
        passed, detail = compare(compute)
        click.echo(f"{'ok' if passed else 'FAILED':<8}{name:<28}{detail}")
        all_passed &= passed
    if not all_passed:
        raise SystemExit(FAILED)
