"""Seeded damage, and the rule that every loader keeps: a result, or a `ValueError` of one line."""

import contextlib
import copy
import os
import random
import signal
import sys
from pathlib import Path

import pytest

ROUNDS = int(os.environ.get("CUSS_FUZZ_ROUNDS", "1"))
"""Raise it for a longer search."""
CPU_SECONDS = 5
SPARE_BYTES = 2**30
ODD_VALUES = [
    *(None, True, -1, 0, 3, 0.5, 2**31, 10**12, 2**63, 10**400, 1e308, 1e-308, float("inf"), float("nan")),
    *("", "x", "a\nb", "$\\x$", [], [1], [[1, 2], [3]], ["x"], {}, {"a": 1}),
]

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="the caps need Linux")


def randoms(count):
    return (random.Random(seed) for seed in range(count * ROUNDS))


def altered_bytes(content, rng):
    data = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 5])):
        place = rng.randrange(len(data))
        new = rng.choice([rng.randbytes(1), bytes([rng.randrange(20)]), b"\xff\xff\xff\x7f", b"999999999"])
        data[place : place + (len(new) if rng.random() < 0.9 else rng.randrange(9))] = new
    return bytes(data[: rng.randrange(len(data))] if rng.random() < 0.05 else data)


def altered_tree(tree, rng, values=ODD_VALUES):
    """Nested lists and dictionaries, with one item replaced or dropped."""
    node = root = copy.deepcopy(tree)
    while True:
        key = rng.choice(list(node) if isinstance(node, dict) else range(len(node)))
        if not (isinstance(node[key], dict | list) and node[key] and rng.random() < 0.85):
            break
        node = node[key]
    if rng.random() < 0.1:
        del node[key]
    else:
        node[key] = rng.choice(values)
    return root


def check_all(use, sound, damaged):
    """`use` must take `sound`. Of the `damaged` inputs it must refuse some, and may refuse any."""
    use(sound)
    refused = 0
    for number, case in enumerate(damaged):
        try:
            with _capped():
                use(case)
        except BaseException as error:
            if not _is_refusal(error):
                error.add_note(f"case {number}: {case!r:.2000}")
                raise
            refused += 1
    assert refused


def _is_refusal(error):
    ran_out = isinstance(error.__cause__ or error.__context__, MemoryError)
    return type(error) is ValueError and len(str(error).splitlines()) == 1 and not ran_out


@contextlib.contextmanager
def _capped():
    import resource

    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    limits = resource.getrlimit(resource.RLIMIT_AS)
    handler = signal.signal(signal.SIGPROF, lambda *_: pytest.fail(f"over {CPU_SECONDS} s"))
    resource.setrlimit(resource.RLIMIT_AS, (used + SPARE_BYTES, limits[1]))
    signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, handler)
        resource.setrlimit(resource.RLIMIT_AS, limits)
