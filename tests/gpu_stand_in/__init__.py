"""Checks that run the CUDA path on a machine with no GPU.

    modules.py     `installed()` puts the stand-in in CuPy's place
    array.py, functions.py, sparse.py, cuda.py
                   the stand-in: NumPy and SciPy compute, and what CuPy refuses is refused
    reference.py   the real CuPy says which names and keywords exist
    kernel.py, build.py, simt/
                   the emulator: g++ builds a kernel's source, and every thread runs as a checked fiber
    state.py       the emulated device's settings, and its record of syncs and launches
    nvrtc.py       compiles each kernel with the real CUDA compiler
    cache.py       keeps the builds of both in `.cache/`

Tests reach these through the fixtures `device`, `cuda` and `emulator`.

The emulator says nothing about speed. It misses an overrun that stays inside an array, and a read of
uninitialised global memory shows only as the NaN or -1 that `cupy.empty` leaves. Threads switch only at
barriers and warp collectives, so one that spins on a flag hangs. Products are not fused with sums. There are
no vector types, standard headers or `__device__` variables. Uninitialised local variables go unnoticed, and
so does a block that needs more registers than a GPU has. Child processes do not inherit the stand-in.
"""

import importlib.util
import shutil


def missing_requirement():
    """What the stand-in needs and this machine lacks, or None."""
    if importlib.util.find_spec("cupy") is None:
        return "CuPy is not installed: install cuss with the extra [emulator]"
    if not all(shutil.which(tool) for tool in ("g++", "nm", "addr2line")):
        return "the emulator needs g++ and binutils"
    return None
