"""A block operator as an `.npz` file. It holds the random choices themselves, not their seed."""

import zipfile
from pathlib import Path
from typing import BinaryIO

import numpy as np

from cuss.io import archive
from cuss.io.guards import Refusal, parsing
from cuss.matrices.blocks import BlockOperator, Blocks, Profile

_KIND = "operator"


def write_operator(file: BinaryIO, A: BlockOperator) -> None:
    blocks, profile = A.blocks, A.blocks.profile
    arrays = {"rows": profile.rows, "band": profile.band, "signs": blocks.signs}
    arrays |= {"places": blocks.places.astype(np.uint32), "picks": blocks.picks}
    archive.write(file, _KIND, {"fourier": blocks.fourier, "dtype": A.dtype.name}, arrays)


def holds_operator(path: Path) -> bool:
    with parsing("a NumPy .npz file"), zipfile.ZipFile(path) as members:
        return {"cuss.npy", "picks.npy"} <= set(members.namelist())


def read_operator(path: Path) -> BlockOperator:
    with path.open("rb") as file, archive.reading(file, _KIND, path) as (header, arrays):
        places, signs, picks = arrays["places"], arrays["signs"], arrays["picks"]
        profile = Profile(len(places), arrays["rows"], arrays["band"])
        sound = (
            signs.ndim == 3
            and signs.shape[1] == profile.blocks
            and signs.dtype.kind == "i"
            and (abs(signs) == 1).all()
            and isinstance(header["fourier"], bool)
            and np.isfinite(profile.variances).all()
            and _distinct(places, profile.n, signs[0].size)
            and _distinct(picks, profile.rows @ (profile.band > 0).sum(axis=1), signs.size)
        )
        if not sound:
            raise Refusal("is damaged: the operator's arrays do not fit together")
        blocks = Blocks(
            profile, places.astype(int), signs.astype(np.int8), picks.astype(int), header["fourier"]
        )
        return BlockOperator.of(blocks, header["dtype"])


def _distinct(indices: np.ndarray, count: int, below: int) -> bool:
    if indices.shape != (count,) or indices.dtype.kind not in "iu":
        return False
    return 0 <= indices.min() <= indices.max() < below and np.bincount(indices.astype(int)).max() == 1
