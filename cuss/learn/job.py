"""The checked arguments of `train`."""

import hashlib
import importlib.util
import math
import os
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from cuss.device import Array, Backend, checks, is_sparse, parts_of, resolve, select, to_host
from cuss.device.random import Seed, seed_sequence
from cuss.learn.decoders import DECODERS, check_decoder
from cuss.learn.recipe import Recipe
from cuss.learn.signals import LEAST_EXAMPLES, MOST_ENTRIES, Signals, from_examples, from_prior
from cuss.learn.units import Units
from cuss.matrices.prepared import unprepared
from cuss.metrics import energies
from cuss.priors import Prior

_MOST_DEVICES = 2**17
_MOST_NUMBERS = 2**26
_PAPER_ENTRIES = 18_000_000
"""Both training sets of the paper's Table I have this many entries, and its validation sets a ninth."""


@dataclass(frozen=True)
class Job:
    signals: Signals
    m: int
    matrix: Array | None
    dtype: np.dtype
    """Of the matrix and the measurements."""
    decoder: str
    recipe: Recipe
    units: Units
    seed: list[int]
    seeded: bool
    """Whether the user chose the seed."""
    device: str
    """One of "cuda", "cpu" or "numpy"."""

    @property
    def xp(self) -> Backend:
        return select(self.device)

    @property
    def n(self) -> int:
        return len(self.signals.rates)

    @property
    def parts(self) -> int:
        return parts_of(self.dtype)

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return DECODERS[self.decoder].shapes(self.recipe, self.m, self.n, self.parts)

    @property
    def validation(self) -> int:
        """How many noisy signals judge the weights."""
        if self.recipe.epochs:
            return max(LEAST_EXAMPLES, self.recipe.examples // 9)
        trained = self.recipe.steps * self.recipe.batch
        return max(LEAST_EXAMPLES, min(self.recipe.held_out, 2_000_000 // self.n, trained))

    @property
    def period(self) -> int:
        """The steps between validations."""
        if self.recipe.epochs:
            return math.ceil(self.recipe.examples / self.recipe.batch)
        return min(500, max(20, self.recipe.steps // self.recipe.validations))

    def settings(self) -> dict[str, Any]:
        """All that decides the model, but for the seed."""
        matrix = None if self.matrix is None else hashlib.sha256(to_host(self.matrix).tobytes()).hexdigest()
        return {
            "n": self.n,
            "m": self.m,
            "dtype": f"{self.signals.dtype} {self.dtype}",
            "signals": self.signals.fingerprint(),
            "noise_var": self.units.noise_var,
            "matrix": matrix,
            "decoder": self.decoder,
            **asdict(self.recipe),
        }


def plan(
    signals: Prior | Array,
    m: int,
    noise_var: float,
    decoder: str,
    matrix: Array | None,
    seed: Seed,
    n: int | None,
    dtype: Any,
    signal_var: float | None,
    paper: bool,
    device: str | None,
    **changes: Any,
) -> Job:
    """`changes` are fields of the recipe, or None for the decoder's own."""
    if importlib.util.find_spec("torch") is None:
        raise ValueError("training needs torch, which is not installed: install cuss with the extra [learn]")
    m, noise_var = checks.integer("m", m, most=_MOST_DEVICES), checks.real("noise_var", noise_var)
    n = None if n is None else checks.integer("n", n, most=_MOST_DEVICES)
    if matrix is not None:
        matrix = _check_matrix(matrix, m, n)
        n = checks.integer("n", matrix.shape[1], most=_MOST_DEVICES)
    source = _check_signals(signals, n, dtype, signal_var)
    kind = source.dtype if matrix is None else checks.working_type(matrix, np.empty(0, source.dtype))
    device = _usable(device)
    recipe = _recipe(
        decoder, paper, source, select(device), {k: v for k, v in changes.items() if v is not None}
    )
    if matrix is None:  # learned pilots come to suit the decoder as it is
        recipe = replace(recipe, rotated=False)
    units = _units(source, matrix, noise_var, recipe)
    words = seed_sequence(seed, "training").generate_state(4).tolist()
    job = Job(source, m, matrix, kind, decoder, recipe, units, words, seed is not None, device)
    _check_size(job)
    return job


def _check_matrix(matrix: Array, m: int, n: int | None) -> Array:
    matrix = checks.matrix("matrix", unprepared(matrix))
    if matrix.shape != (m, n or matrix.shape[1]):
        raise ValueError(f"matrix has shape {matrix.shape}; it must be (m, n), which is ({m}, {n or 'n'})")
    if math.prod(matrix.shape) > _MOST_NUMBERS:
        raise ValueError(f"matrix has shape {matrix.shape}; it may have at most 2²⁶ entries")
    return matrix.toarray() if is_sparse(matrix) else matrix


def _check_signals(signals: Prior | Array, n: int | None, dtype: Any, signal_var: float | None) -> Signals:
    dtype = None if dtype is None else checks.float_type(dtype)
    if not isinstance(signals, Prior):
        variance = 1.0 if signal_var is None else checks.real("signal_var", signal_var, 1e-200, 1e200)
        source = from_examples(signals, n, dtype, variance)
    elif n is None:
        raise ValueError("n is missing; a prior needs the number of devices")
    else:
        source = from_prior(signals, n, dtype)
    if signal_var is not None and (isinstance(signals, Prior) or not source.drawn):
        raise ValueError("signal_var is for records of zeros and ones; these signals have their own variance")
    return source


def _recipe(decoder: str, paper: bool, signals: Signals, xp: Backend, changes: dict[str, Any]) -> Recipe:
    checks.flag("paper", paper)
    recipes = check_decoder(decoder).recipes
    if paper and "paper" not in recipes:
        raise ValueError(f"paper is True, but the paper has no decoder {decoder!r}")
    base = recipes["paper" if paper else "default"]
    base = replace(base, batch=min(max(base.batch, base.batch_entries // len(signals.rates)), 4 * base.batch))
    recipe = replace(base, **{"bfloat16": base.bfloat16 and _fast_bfloat16(xp), **changes})
    # The rates keep their ratio, so that one number sets both.
    recipe = replace(recipe, muon_rate=min(1, base.muon_rate * recipe.learning_rate / base.learning_rate))
    if not signals.drawn:  # the phases of a user's own signals may mean something
        recipe = replace(recipe, reuse=1)
    if not isinstance(signals.source, Prior):
        if "examples" in changes:
            raise ValueError("examples is how many signals to draw from a prior; leave it out with an array")
        return replace(recipe, examples=len(signals.source) * 9 // 10)
    n = len(signals.rates)
    if "examples" in changes:
        checks.integer("examples", recipe.examples, LEAST_EXAMPLES, MOST_ENTRIES // 4 // n)
    elif recipe.epochs:
        return replace(recipe, examples=min(450_000, _PAPER_ENTRIES // n))
    return recipe


def _units(signals: Signals, matrix: Array | None, noise_var: float, recipe: Recipe) -> Units:
    gains = np.ones(len(signals.rates)) if matrix is None else to_host(energies(matrix.T)) / len(matrix)
    if not gains[signals.rates > 0].any():
        raise ValueError("matrix is zero for every device that is ever active; it must measure them")
    power = gains @ signals.powers + noise_var if recipe.rescale else gains.mean() * signals.variance
    return Units(signals.variance, noise_var, math.sqrt(power))


def _check_size(job: Job) -> None:
    recipe = job.recipe
    weights = sum(map(math.prod, job.shapes.values())) + job.parts * job.m * job.n
    if weights > _MOST_NUMBERS:
        raise ValueError(
            f"m = {job.m}, n = {job.n} and width = {recipe.width} make {weights:,} weights; the limit is 2²⁶"
        )
    # Training keeps the values of every layer of message passing for the gradient.
    most = 4 * _MOST_NUMBERS // (recipe.depth * DECODERS[job.decoder].footprint(recipe, job.m, job.n))
    if recipe.batch > most:
        raise ValueError(f"batch is {recipe.batch}; a network of this size takes at most {most}")


def _usable(device: str | None) -> str:
    if (resolved := resolve(device)) != "cuda":
        return resolved
    import torch

    try:
        torch.from_dlpack(select(resolved).zeros(1))
    except Exception as error:
        if (device or os.environ.get("CUSS_DEVICE")) == "cuda":
            raise ValueError(
                "device is 'cuda', but torch cannot use the GPU; install a CUDA build"
            ) from error
        return "cpu"
    return resolved


def _fast_bfloat16(xp: Backend) -> bool:
    """Without instructions for it, bfloat16 is many times slower than float32."""
    import torch

    if xp is not np:
        return torch.cuda.is_available() and torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.backends.mkldnn.is_available() and getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()
