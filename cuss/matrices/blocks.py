"""Operators that store no matrix: random rows of fast transforms, alone or coupled in a band of blocks.

The entries of a signal are dealt out at random to the column blocks. Each block gets random signs and an
orthonormal transform, and every row block that sees it takes rows of that transform that no other takes. A
measurement is the weighted sum of one such row from each block in its band.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from cuss.device import Array, checks, fft_module, namespace, real_dtype, to_backend
from cuss.device.random import Seed, seed_sequence
from cuss.matrices.operator import Operator, apply

MOST_LENGTH = 2**28
_MOST_SHARE = 0.85
"""Of a transform's rows that coupled blocks may take. Beyond it, a block gets a further transform."""


@dataclass(frozen=True, eq=False)
class Profile:
    """The blocks of an operator on signals of `n` entries."""

    n: int
    rows: np.ndarray
    """`(row blocks,)`: the measurements in each."""
    band: np.ndarray
    """`(row blocks, column blocks)`: the variance of the entries, in proportion."""

    def __post_init__(self) -> None:
        rows, band = checks.reals("rows", self.rows, 1, MOST_LENGTH), checks.reals("band", self.band)
        n = checks.integer("n", self.n, most=MOST_LENGTH)
        if band.ndim != 2 or rows.shape != band.shape[:1] or (rows % 1).any() or not 0 < band.shape[1] <= n:
            raise ValueError(
                f"rows has shape {rows.shape} and band {band.shape}; each row of band needs a count"
            )
        if not (band.any(axis=0).all() and band.any(axis=1).all()):
            raise ValueError("band has a row or a column of zeros; every block must be joined to another")
        vars(self).update(n=n, rows=rows.astype(int), band=band)

    @property
    def m(self) -> int:
        return int(self.rows.sum())

    @property
    def blocks(self) -> int:
        return self.band.shape[1]

    @property
    def sampling_ratio(self) -> float:
        return self.m / self.n

    @property
    def variances(self) -> np.ndarray:
        """The band, scaled so that columns have norm 1."""
        return self.band / (self.rows @ self.band)


@dataclass(frozen=True, eq=False)
class Blocks:
    """The random choices that make an operator of a profile. The methods act on batches."""

    profile: Profile
    places: np.ndarray
    """`(n,)`: where each entry lies among the `blocks * length` inputs of the transforms. The rest are 0."""
    signs: np.ndarray
    """`(transforms of a block, blocks, length)`"""
    picks: np.ndarray
    """For each joined pair of blocks, row block first, the outputs of the transforms that it takes."""
    fourier: bool
    _parts: dict[Any, dict[str, Array]] = field(default_factory=dict, repr=False)

    def forward(self, x: Array) -> Array:
        return self.measure(self.deal(x))

    def backward(self, y: Array) -> Array:
        return self.gather(self.spread(y))

    def deal(self, x: Array) -> Array:
        """`(signals, n)` as `(signals, blocks, length)`."""
        dealt = namespace(x).zeros((len(x), self.signs[0].size), x.dtype)
        dealt[:, self._on(x)["places"]] = x
        return dealt.reshape(len(x), *self.signs.shape[1:])

    def gather(self, dealt: Array) -> Array:
        return dealt.reshape(len(dealt), self.signs[0].size).take(self._on(dealt)["places"], axis=1)

    def measure(self, dealt: Array) -> Array:
        parts = self._on(dealt)
        spectra = self._transform(dealt[:, None] * parts["signs"], inverse=False)
        return apply(parts["sums"], spectra.reshape(len(dealt), self.signs.size))

    def spread(self, y: Array) -> Array:
        """The adjoint of `measure`."""
        parts = self._on(y)
        spectra = apply(parts["sums_adjoint"], y).reshape(len(y), *self.signs.shape)
        layers = self._transform(spectra, inverse=True)
        layers *= parts["signs"]
        return layers.sum(axis=1) if len(self.signs) > 1 else layers[:, 0]

    def _transform(self, values: Array, inverse: bool) -> Array:
        fft = fft_module(values)
        transform = ((fft.dct, fft.idct), (fft.fft, fft.ifft))[self.fourier][inverse]
        return transform(values, norm="ortho", overwrite_x=True) if len(values) else values

    def _on(self, signals: Array) -> dict[str, Array]:
        """The operator's arrays in the place and precision of `signals`."""
        from scipy import sparse

        xp, real = namespace(signals), real_dtype(signals.dtype)
        if (key := (xp is np or (id(xp), signals.device.id), real)) not in self._parts:
            profile = self.profile
            row_block, column_block = np.nonzero(profile.band)
            starts, counts = np.cumsum(profile.rows) - profile.rows, profile.rows[row_block]
            rows = np.concatenate([starts[r] + np.arange(profile.rows[r]) for r in row_block])
            gains = np.sqrt(profile.variances[row_block, column_block] * self.signs.shape[2])
            sums = sparse.csr_array((gains.repeat(counts), (rows, self.picks)), (profile.m, self.signs.size))
            self._parts[key] = {
                "places": xp.asarray(self.places),
                "signs": xp.asarray(self.signs, real),
                "sums": to_backend(sums, xp, real),
                "sums_adjoint": sums.T.astype(real) if xp is np else to_backend(sums.T, xp, real),
            }
        return self._parts[key]


@dataclass(frozen=True, repr=False)
class BlockOperator(Operator):
    blocks: Blocks

    @classmethod
    def of(cls, blocks: Blocks, dtype: DTypeLike) -> "BlockOperator":
        real = real_dtype(checks.float_type(dtype))
        kind = np.result_type(real, np.complex64) if blocks.fourier else real
        return cls((blocks.profile.m, blocks.profile.n), kind, blocks.forward, blocks.backward, blocks)


def subsampled_dct(m: int, n: int, dtype: DTypeLike = "float64", seed: Seed = None) -> BlockOperator:
    """`m` random rows of a DCT of the shuffled signal with random signs. Columns have norm about 1."""
    return BlockOperator.of(_draw(_single(m, n), False, seed), dtype)


def subsampled_fourier(m: int, n: int, dtype: DTypeLike = "complex128", seed: Seed = None) -> BlockOperator:
    """As `subsampled_dct`, with the Fourier transform."""
    return BlockOperator.of(_draw(_single(m, n), True, seed), dtype)


def coupled_operator(profile: Profile, seed: Seed = None, *, dtype: DTypeLike = "float64") -> BlockOperator:
    """The real band operator of a profile, such as `theory.coupled_profile` designs. `amp` recognises it."""
    if not isinstance(profile, Profile):
        raise ValueError(f"profile is a {type(profile).__name__}; it must come from theory.coupled_profile")
    return BlockOperator.of(_draw(profile, False, seed), dtype)


def _single(m: int, n: int) -> Profile:
    n = checks.integer("n", n, most=MOST_LENGTH)
    return Profile(n, np.array([checks.integer("m", m, most=n)]), np.ones((1, 1)))


def _draw(profile: Profile, fourier: bool, seed: Seed) -> Blocks:
    from scipy.fft import next_fast_len

    rng = np.random.default_rng(seed_sequence(seed, "operator"))
    blocks, taken = profile.blocks, profile.rows @ (profile.band > 0)
    length = profile.n if blocks == 1 else next_fast_len(-(-profile.n // blocks), real=True)
    layers = int(np.ceil(taken.max() / (length * (1 if blocks == 1 else _MOST_SHARE))))
    pools = [rng.permutation(layers * length)[:count] for count in taken]
    picks = []
    for row_block, block in zip(*np.nonzero(profile.band), strict=True):
        chosen, pools[block] = np.split(pools[block], [profile.rows[row_block]])
        picks.append((chosen // length * blocks + block) * length + chosen % length)
    signs = rng.choice(np.array([-1, 1], np.int8), (layers, blocks, length))
    return Blocks(
        profile, rng.permutation(blocks * length)[: profile.n], signs, np.concatenate(picks), fourier
    )
