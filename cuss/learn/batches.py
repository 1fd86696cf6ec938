"""Batches for torch. They are drawn as NumPy or CuPy arrays, and torch takes those over through DLPack."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import torch

from cuss.device import like
from cuss.device.random import Stream
from cuss.learn.job import Job
from cuss.learn.signals import Draw, single

_BLOCK_ENTRIES = 1 << 20
_MOST_BATCHES = 16


class Batch(NamedTuple):
    x: torch.Tensor
    active: torch.Tensor
    noise: torch.Tensor
    turns: torch.Tensor | None = None
    """`(n,)`: factors of modulus 1 for the channels, which make new signals of ones that were seen."""


class Batches:
    """A step's batch depends only on the job and on the number of the step."""

    def __init__(self, job: Job) -> None:
        self.job, self.dtype = job, single(job.dtype)
        self.template = torch.from_dlpack(job.xp.zeros(1))
        self._training, self._validation = job.signals.split(
            job.recipe.examples, job.seed, self.dtype, job.device
        )
        self._per_block = max(1, min(_MOST_BATCHES, _BLOCK_ENTRIES // (job.recipe.batch * max(job.n, job.m))))

    def training(self, start: int) -> Iterator[Batch]:
        """The batches from step `start` on. A block of them is drawn at once, and serves `reuse` times."""
        size, reuse = self.job.recipe.batch, self.job.recipe.reuse
        count = self._per_block
        block, skipped = divmod(start, count * reuse)
        while True:
            rows = range(block * count * size, (block + 1) * count * size)
            x, active, noise = (part.split(size) for part in self._draw(self._training, rows, "noise")[:3])
            turns = self._turns(range(block * count * reuse, (block + 1) * count * reuse))
            for step in range(skipped, count * reuse):
                i = step % count
                yield Batch(x[i], active[i], noise[i], turns[step] if step >= count else None)
            block, skipped = block + 1, 0

    def fixed(self, count: int, held_out: bool = True) -> list[Batch]:
        """The first `count` signals for validation, or for training, in pieces no larger than a step's."""
        draw, size = self._validation if held_out else self._training, self.job.recipe.batch
        whole = self._draw(draw, range(count), "fixed noise")
        return [Batch(*parts) for parts in zip(*(part.split(size) for part in whole[:3]), strict=True)]

    def _draw(self, draw: Draw, rows: range, purpose: str) -> Batch:
        job = self.job
        x, active = draw(rows)
        noise = Stream(job.seed, purpose, job.device).normal(
            rows, job.m, self.dtype, math.sqrt(job.units.noise)
        )
        return Batch(*(like(part, self.template) for part in (x, active.astype("float32"), noise)))

    def _turns(self, steps: range) -> torch.Tensor:
        job = self.job
        normal = Stream(job.seed, "turns", job.device).normal(steps, job.n, single(job.signals.dtype))
        return like(normal, self.template).sgn()
