import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import cuss
from cuss.cli.kernel_checks import CHECKS
from cuss.device import Compiled


def test_the_package_runs_as_a_module():
    output = subprocess.check_output([sys.executable, "-m", "cuss", "--version"], text=True)
    assert output == f"cuss {cuss.__version__}\n"


def test_info_names_versions_and_the_device(run):
    facts = dict(line.split(maxsplit=1) for line in run("info").stdout.splitlines())
    assert (facts["numpy"], facts["device"]) == (np.__version__, "cpu (compiled kernels)")


@pytest.mark.parametrize(
    ("variable", "value", "why"), [("CUSS_DEVICE", "numpy", "CUSS_DEVICE"), ("CXX", "false", "compiler")]
)
def test_info_says_why_numpy_is_in_use(run, monkeypatch, variable, value, why):
    monkeypatch.setenv(variable, value)
    assert re.search(rf"device +cpu \(NumPy, .*{why}", run("info").stdout)


def test_every_kernel_passes_its_check(run, cuda):
    result = run("info --check")
    assert result.exit_code == 0, result.stdout
    assert result.stdout.count("\nok ") == 2 * len(CHECKS)


@pytest.mark.parametrize("answers", [{"cuda": [1, np.nan]}, {"cuda": [1, 2.1]}, {"cuda": [[1, 2]]}, {}])
def test_a_wrong_or_crashing_kernel_fails_the_check(run, cuda, monkeypatch, answers):
    for name in CHECKS:
        monkeypatch.setitem(CHECKS, name, lambda device: ({"numpy": [1, 2], "cpu": [1, 2]} | answers)[device])
    result = run("info --check")
    assert result.exit_code == 1
    assert result.stdout.count("FAILED") == len(CHECKS)


def test_the_checks_launch_every_cpu_kernel(monkeypatch):
    launched, launch = set(), Compiled.__call__

    def recording(kernel, *arguments, **keywords):
        launched.add(kernel.name.partition("<")[0])
        launch(kernel, *arguments, **keywords)

    monkeypatch.setattr(Compiled, "__call__", recording)
    for compute in CHECKS.values():
        compute("cpu")
    sources = "".join(path.read_text() for path in (Path(cuss.__file__).parent / "kernels/cpu").glob("*.cpp"))
    assert launched == set(re.findall(r"__cpu__\s+void\s+(\w+)\(", sources))


def test_the_checks_launch_every_kernel(emulator):
    for compute in CHECKS.values():
        compute("cuda")
    sources = "".join(path.read_text() for path in (Path(cuss.__file__).parent / "kernels").glob("*.cu"))
    kernels = re.findall(r"__global__\s+void\s+(?:__launch_bounds__\(.*?\)\s+)?(\w+)\(", sources)
    assert {name.partition("<")[0] for name in emulator.launched} == set(kernels)
