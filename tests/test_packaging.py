import os
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

pytest.importorskip("hatchling")
ROOT = Path(__file__).parents[1]


def build(target, project, folder):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", target, "-d", folder], cwd=project, check=True
    )
    return next(folder.iterdir())


def test_a_wheel_built_from_the_source_archive_holds_the_kernels(tmp_path):
    with tarfile.open(build("sdist", ROOT, tmp_path / "sdist")) as archive:
        archive.extractall(tmp_path / "source", filter="data")
    wheel = build("wheel", next((tmp_path / "source").iterdir()), tmp_path / "wheel")
    zipfile.ZipFile(wheel).extractall(site := tmp_path / "site")
    assert {p.name for p in (site / "cuss/kernels").iterdir()} == {
        p.name for p in (ROOT / "kernels").iterdir()
    }

    code = "from cuss.device import launch; print(launch.__file__, launch.source('amp_resident'))"
    environment = os.environ | {"PYTHONPATH": str(site), "PYTHONUTF8": "1"}
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=environment).decode()
    assert printed.startswith(str(site)) and "struct Scalar" in printed
