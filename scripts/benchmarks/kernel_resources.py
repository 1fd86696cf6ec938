"""Print a Markdown table of what each kernel uses of a GPU, as NVRTC reports it. It needs no GPU.

Usage: python scripts/benchmarks/kernel_resources.py [FILE ...], where FILE is a name such as `lasso`.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from cuss.device.launch import source
from tests.gpu_stand_in.nvrtc import ARCHITECTURES, compile_kernels, instances, kernel_files

MEASURES = {
    "registers": "registers",
    "spill_bytes": "spill bytes",
    "stack_bytes": "stack bytes",
    "shared_bytes": "static shared bytes",
}


def span(values):
    low, high = min(values), max(values)
    return str(low) if low == high else f"{low}–{high}"


def rows(file):
    code = source(file)
    kernels = instances(code)
    every_name = [name for names in kernels.values() for name in names]
    usages = [compile_kernels(code, every_name, architecture) for architecture in ARCHITECTURES]
    for kernel, names in kernels.items():
        cells = (
            " / ".join(span([getattr(usage[name], measure) for name in names]) for usage in usages)
            for measure in MEASURES
        )
        yield [f"`{kernel}`", str(len(names)), *cells]


def print_row(cells):
    print(f"| {' | '.join(cells)} |")


def main(files):
    if unknown := set(files) - set(kernel_files()):
        sys.exit(f"no kernel file {', '.join(sorted(unknown))}; there are {', '.join(kernel_files())}")
    print(f"Ranges are over a kernel's instances, for {' / '.join(ARCHITECTURES)}.\n")
    header = ["kernel", "instances", *MEASURES.values()]
    print_row(header)
    print_row(["---"] * len(header))
    for file in files or kernel_files():
        for row in rows(file):
            print_row(row)


if __name__ == "__main__":
    main(sys.argv[1:])
