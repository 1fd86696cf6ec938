"""This code beside version 0.1.0, which had only NumPy on the CPU, and all cores beside one.

Each job runs in a process of its own. The old code comes from git's history.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from cuss.device.threads import cores
from scripts.benchmarks import workloads
from scripts.benchmarks.measure import figure, table

RELEASE = "9d38d4e"
ROOT = Path(__file__).parents[2]


def measure(name: str, code: Path | str, threads: int) -> tuple[float, str]:
    environment = os.environ | {
        "PYTHONPATH": str(code),
        "OMP_NUM_THREADS": str(threads),
        "CUSS_DEVICE": "cpu",
    }
    # -P keeps this folder off the path, where its modules would hide others.
    return json.loads(
        subprocess.check_output([sys.executable, "-P", workloads.__file__, name], env=environment)
    )


def report() -> str:
    rows = []
    with tempfile.TemporaryDirectory() as old:
        archive = subprocess.check_output(["git", "archive", RELEASE, "cuss", "kernels"], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", old], input=archive, check=True)
        for name in workloads.JOBS:
            (before, accuracy_before), (now, accuracy), (alone, _) = (
                measure(name, code, threads) for code, threads in ((old, cores()), (ROOT, cores()), (ROOT, 1))
            )
            times = figure(1e6 * now), figure(before / now), f"{alone / now:.2f}"
            rows.append([name, *times, accuracy, accuracy_before.split()[-1]])
            print(*rows[-1], sep=" | ", file=sys.stderr)
    return table(["job", "µs each", "times 0.1.0", "times one core", "accuracy", "that of 0.1.0"], rows)
