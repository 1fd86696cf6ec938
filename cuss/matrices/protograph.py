"""Protographs: small graphs from which large sparse matrices are lifted."""

from typing import Any

import numpy as np

from cuss.device import Array, checks, is_sparse, to_host
from cuss.device.random import Seed, seed_sequence
from cuss.matrices.lifting import connect
from cuss.matrices.sparse import MOST_EDGES, check_entries, with_entries

MOST_BASE_ENTRIES = 2**26


class Protograph:
    """A graph given by `base`, whose entry `[i, j]` counts the edges between check `i` and variable `j`."""

    def __init__(self, base: Any) -> None:
        base = checks.matrix("base", base)
        _check_size("base", *base.shape)
        base = to_host(base.toarray() if is_sparse(base) else base)
        if base.dtype.kind == "c" or (base < 0).any() or (base > 1000).any() or (base % 1).any():
            raise ValueError(
                "base holds a value that is no count of edges; each must be whole, from 0 to 1000"
            )
        for axis, node in enumerate(("variable", "check")):
            if not (joined := base.any(axis=axis)).all():
                raise ValueError(f"base gives {node} {joined.argmin()} no edge; every node needs one")
        self.base: np.ndarray = base.astype(np.int32)
        self.base.flags.writeable = False

    @classmethod
    def regular(cls, dl: int, dr: int) -> "Protograph":
        """One check, joined to each of `dr / dl` variables by `dl` edges."""
        k = _variables_per_check(dl, dr)
        return cls(np.full((1, k), dl))

    @classmethod
    def coupled(cls, dl: int, dr: int, chain: int) -> "Protograph":
        """`dr / dl` variables at each position `i` of a chain, joined to the checks `i … i + dl - 1`."""
        k, chain = _variables_per_check(dl, dr), checks.integer("chain", chain)
        _check_size(f"a chain of {chain}", chain + dl - 1, k * chain)
        rows, positions = np.arange(chain + dl - 1)[:, None], np.arange(k * chain) // k
        return cls((positions <= rows) & (rows < positions + dl))

    def __repr__(self) -> str:
        return "<Protograph of {} checks and {} variables>".format(*self.base.shape)

    @property
    def sampling_ratio(self) -> float:
        """Measurements per unknown."""
        return self.base.shape[0] / self.base.shape[1]

    def lift(self, size: int, seed: Seed = None, *, entries: str = "signs") -> Array:
        """A SciPy CSR matrix with `size` copies of each node, next to each other, joined at random.

        It has no parallel edges, and as few 4-cycles as a local search reaches: none, if `size` is ample.
        `entries` is "signs" for ±1, "continuous" for ±U(0.5, 1.5), or "ones".
        """
        size, most = checks.integer("size", size), int(self.base.max())
        check_entries(entries)
        if size < most:
            raise ValueError(
                f"size is {size}; {most} edges between two nodes need {most} copies to stay apart"
            )
        if (slots := size * self.base.shape[1] * int(self.base.sum(axis=0).max())) > MOST_EDGES:
            raise ValueError(f"size is {size}, which gives {slots:,} edges; the most is {MOST_EDGES:,}")
        rng = np.random.default_rng(seed_sequence(seed, "lift"))
        neighbours = connect(self.base, size, rng)
        columns, slot = np.nonzero(neighbours >= 0)
        shape = (size * self.base.shape[0], len(neighbours))
        return with_entries(neighbours[columns, slot], columns, shape, entries, rng)


def lifted(base: Any, n: int, seed: Seed = None, *, entries: str = "signs") -> Array:
    """A `Protograph`, or its base matrix, lifted to `n` columns."""
    graph = base if isinstance(base, Protograph) else Protograph(base)
    size, rest = divmod(checks.integer("n", n), graph.base.shape[1])
    if rest:
        raise ValueError(
            f"n is {n}; it must be a multiple of the {graph.base.shape[1]} variables of the graph"
        )
    return graph.lift(size, seed, entries=entries)


def regular(dl: int, dr: int, n: int, seed: Seed = None, *, entries: str = "signs") -> Array:
    """A matrix of `n` columns from the `(dl, dr)` ensemble."""
    return lifted(Protograph.regular(dl, dr), n, seed, entries=entries)


def coupled(dl: int, dr: int, chain: int, n: int, seed: Seed = None, *, entries: str = "signs") -> Array:
    """A matrix of `n` columns from the `(dl, dr, chain)` ensemble."""
    return lifted(Protograph.coupled(dl, dr, chain), n, seed, entries=entries)


def _variables_per_check(dl: int, dr: int) -> int:
    k, rest = divmod(checks.integer("dr", dr, most=100_000), checks.integer("dl", dl, most=1000))
    if rest:
        raise ValueError(f"dl is {dl} and dr is {dr}; the check degree dr must be a multiple of dl")
    return k


def _check_size(name: str, rows: int, columns: int) -> None:
    if rows * columns > MOST_BASE_ENTRIES:
        raise ValueError(f"{name} makes a protograph of {rows} x {columns}; it may have at most 2²⁶ entries")
