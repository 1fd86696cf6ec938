"""A step of `learn.train` against the same auto-encoder in plain eager torch, with Adam.

Both draw fresh signals, and have the same width and batch. A step's time is the difference of two runs of
different lengths, which leaves out the start and the last validation.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from cuss import learn, priors
from cuss.device import select
from scripts.benchmarks.case import NOISE_VAR, SPARSITY
from scripts.benchmarks.measure import WrongAnswer, best_seconds, figure, table
from scripts.benchmarks.race import missing

WIDTH, BATCH = 256, 1024


def ours(m: int, n: int, steps: int) -> float:
    prior = priors.BernoulliGaussian(SPARSITY)
    return learn.train(prior, m, NOISE_VAR, n=n, seed=0, width=WIDTH, batch=BATCH, steps=steps).error_rate


def eager(m: int, n: int, steps: int) -> float:
    """The error rate on the last batch."""
    import torch
    from torch import nn

    torch.manual_seed(0)
    with torch.device("cpu" if select() is np else "cuda"):
        pilots = nn.Parameter(torch.randn(n, m, 2))
        layers = nn.Linear(2 * m, WIDTH), nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, n)
    decoder = nn.Sequential(layers[0], nn.ReLU(), layers[1], nn.ReLU(), layers[2])
    optimizer = torch.optim.Adam([pilots, *decoder.parameters()], 3e-3, fused=True)
    normal = partial(torch.randn, BATCH, dtype=torch.complex64, device=pilots.device)
    for _ in range(steps):
        active = torch.rand(BATCH, n, device=pilots.device) < SPARSITY
        A = torch.view_as_complex(pilots * (math.sqrt(m) / pilots.norm(dim=(1, 2), keepdim=True)))
        y = (normal(n) * active) @ A + math.sqrt(NOISE_VAR) * normal(m)
        logits = decoder(torch.view_as_real(y).flatten(1))
        optimizer.zero_grad()
        nn.functional.binary_cross_entropy_with_logits(logits, active.float()).backward()
        optimizer.step()
    return float(((logits > 0) != active).float().mean())


def step_seconds(m: int, n: int, steps: int) -> list[tuple[float, float]]:
    """The time of a step and the error rate after `steps` of them: ours, then eager torch's."""

    def measure(train: Callable[[int, int, int], float]) -> tuple[float, float]:
        if not (error := train(m, n, steps)) < 1.1 * SPARSITY and steps >= 100:
            raise WrongAnswer(f"{train.__name__} training ends at an error rate of {error:.3g}")
        short = steps // 4
        seconds = best_seconds({"long": partial(train, m, n, steps), "short": partial(train, m, n, short)})
        return (seconds["long"] - seconds["short"]) / (steps - short), error

    return [measure(ours), measure(eager)]


def report(tiny: bool = False) -> str:
    if problem := missing("torch"):
        return f"Training was skipped: {problem}."
    rows, steps = [], 4 if tiny else 200
    for m, n in [(6, 12)] if tiny else [(12, 40), (60, 200)]:
        (time, error), (eager_time, eager_error) = step_seconds(m, n, steps)
        times = map(figure, (1e3 * time, 1e3 * eager_time, eager_time / time))
        rows.append([f"{m} x {n}", *times, f"{error:.4f}", f"{eager_error:.4f}"])
    header = ["problem", "cuss, ms", "eager torch, ms", "speed-up", "cuss, error rate", "eager, error rate"]
    return f"Width {WIDTH}, batches of {BATCH}. Error rates are after {steps} steps.\n\n{table(header, rows)}"
