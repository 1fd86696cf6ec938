"""Every example in the README and the docs runs, page by page, in a folder that holds the files it names."""

import dataclasses
import importlib
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
import scipy.io
from click.testing import CliRunner

import cuss
from cuss import learn
from cuss.cli import main
from cuss.device import cpu, launch
from cuss.device.signature import expanded

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PRIOR = cuss.priors.BernoulliGaussian(0.1)


def write_inputs(page):
    A = cuss.matrices.gaussian(40, 64, seed=0)
    y = cuss.measure(A, PRIOR.sample((3, 64), seed=0))
    if page == "antennas":
        A, gains = cuss.matrices.gaussian(40, 64, "complex64", seed=0), np.geomspace(1e-13, 1e-12, 64)
        x = cuss.priors.BernoulliGaussian(0.1, gains).sample(64, "complex64", seed=0, antennas=8)
        y = cuss.measure(A, x, 1e-14, seed=0, antennas=True)
        cuss.save("gains.csv", gains)
    for name in ("A.mat", "setup.mat"):
        scipy.io.savemat(name, {"Phi": A})
    examples = PRIOR.sample((500, 40), "complex64", seed=0)
    files = {"A.npy": A, "y.npy": y, "y.csv": y.T, "base.csv": np.array([[3, 3]]), "x.npy": examples}
    for name, array in (files | {"records.csv": examples != 0, "y.mat": examples[:5, :12]}).items():
        cuss.save(name, array)


def run_command(line):
    words = shlex.split(line.partition(" > ")[0], comments=True)
    if words[:2] == ["python", "-m"]:
        importlib.import_module(words[2])  # figures and benchmarks take minutes
    elif words[:1] == ["cuss"] and "--scheduler" not in words:  # tests/sweep has a cluster
        result = CliRunner().invoke(main, words[1:], catch_exceptions=False)
        assert result.exit_code == 0, f"{line}\n{result.output}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_examples_run(page, tmp_path, monkeypatch):
    text = page.read_text(encoding="utf-8")
    blocks = re.findall(r"^```(\w*)\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    for needed, word in (("torch", "train"), ("pywt", "db4")):
        if any(word in code for _, code in blocks):
            pytest.importorskip(needed)
    for decoder in learn.DECODERS.values():
        monkeypatch.setitem(
            decoder.recipes, "default", dataclasses.replace(decoder.recipes["default"], steps=2)
        )
    monkeypatch.chdir(tmp_path)
    write_inputs(page.stem)
    names = {"__name__": "example"}
    for number, (language, code) in enumerate(blocks):
        if language == "python":
            exec(code, names)
        elif language == "py":  # needs a cluster or a new kernel
            compile(code, page, "exec")
        elif language == "toml":
            Path("study.toml").write_text(code)
            assert cuss.sweep.run("study.toml", f"{number}.db").rows
        elif language in ("sh", ""):
            for line in code.splitlines():
                run_command(line)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_example_kernel_runs_on_the_cpu(monkeypatch):
    text = (ROOT / "docs/extending.md").read_text(encoding="utf-8")
    source = re.findall(r"```cpp\n(.*?)```", text, re.DOTALL)[1].replace('#include "cpu/team.h"', "")
    monkeypatch.setattr(cpu, "source", lambda file: expanded("cpu/worker.h", "cpu/team.h") + source)
    if not (kernel := launch.Kernel("shrink", "shrink")[complex].on_cpu()):
        pytest.skip("there is no C++ compiler")
    kernel(1, x=(x := np.array([3 + 4j, 0.1])), signals=1, n=2, threshold=0.5)
    np.testing.assert_allclose(x, [2.7 + 3.6j, 0])


def test_the_example_kernel_runs(cuda, monkeypatch):
    text = (ROOT / "docs/extending.md").read_text(encoding="utf-8")
    source, call = (re.search(rf"```{language}\n(.*?)```", text, re.DOTALL)[1] for language in ("cpp", "py"))
    common = (ROOT / "kernels/common.cuh").read_text(encoding="utf-8")
    monkeypatch.setattr(launch, "source", lambda file: source.replace('#include "common.cuh"', common))
    x = cuda.asarray([3 + 4j, 0.1])
    exec(call, {"x": x})
    np.testing.assert_allclose(x.get(), [2.7 + 3.6j, 0])
