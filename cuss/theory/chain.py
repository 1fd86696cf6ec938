"""Coupled chains: finding one in a base matrix, and the small graphs whose thresholds bound its own."""

from dataclasses import dataclass

import numpy as np

from cuss.theory.graph import Graph, has_floor, reduced

_MOST_PER_POSITION = 32
_MOST_TO_SORT = 3000


@dataclass(frozen=True, eq=False)
class Chain:
    """`length` copies of the columns `block`, each `step` rows below the one before."""

    block: np.ndarray
    step: int
    length: int

    @property
    def span(self) -> int:
        """How many positions share a check."""
        return -(-len(self.block) // self.step)

    def base(self, length: int) -> np.ndarray:
        height, width = self.block.shape
        base = np.zeros(((length - 1) * self.step + height, length * width), np.int64)
        for i in range(length):
            base[i * self.step : i * self.step + height, i * width : (i + 1) * width] = self.block
        return base

    def harder(self, positions: int) -> list[Graph]:
        """Graphs whose success proves the chain's: a window on its start, and the uncoupled graph.

        Beyond the window, variables keep sending their first message, as those of degree 1 do. If the first
        position is decoded even so, the second is then in the same situation, and so on to the end.
        """
        width = self.block.shape[1]
        seen = self.base(positions + self.span)[: (positions - 1) * self.step + len(self.block)]
        inside, beyond = np.hsplit(seen, [positions * width])
        frozen = np.repeat(np.eye(len(seen), dtype=np.int64), beyond.sum(axis=1), axis=1)
        uncoupled = np.array([self.block[row :: self.step].sum(axis=0) for row in range(self.step)])
        window = reduced(np.hstack([inside, frozen]), watch=width)
        return [window] if has_floor(uncoupled) else [window, reduced(uncoupled)]

    def easier(self, positions: int) -> Graph:
        """A graph whose failure proves the chain's: its start, with all later variables known."""
        return reduced(self.base(positions))


def find_chain(base: np.ndarray) -> Chain | None:
    """The chain that `base` is, if it is one. The order of the columns does not matter."""
    base = base[base.any(axis=1)]
    chain = _in_row_order(base)
    if chain is None and 32 < len(base) <= _MOST_TO_SORT:
        chain = _in_row_order(base[_along_the_graph(base)])
    return chain


def _in_row_order(base: np.ndarray) -> Chain | None:
    present = base > 0
    tops = present.argmax(axis=0)
    bottoms = len(base) - present[::-1].argmax(axis=0)
    shapes = [
        base[top:bottom, j].tobytes() for j, (top, bottom) in enumerate(zip(tops, bottoms, strict=True))
    ]
    kinds: dict[bytes, int] = {}
    kind = np.array([kinds.setdefault(shape, len(kinds)) for shape in shapes])
    order = np.lexsort((kind, tops))
    tops, kind = tops[order], kind[order]
    for width in np.flatnonzero(np.diff(tops))[:_MOST_PER_POSITION] + 1:
        step = tops[width]
        repeats = (kind[width:] == kind[:-width]).all() and (tops[width:] == tops[:-width] + step).all()
        if repeats and len(order) % width == 0:
            first = order[:width]
            return Chain(base[: bottoms[first].max(), first], int(step), len(order) // int(width))
    return None


def _along_the_graph(base: np.ndarray) -> np.ndarray:
    """The checks in the order of the Fiedler vector, which for a shuffled chain runs from end to end."""
    from scipy.linalg import eigh
    from scipy.sparse import csr_array

    edges = csr_array(base > 0, dtype=np.float64)
    shared = (edges @ edges.T).toarray()
    fiedler = eigh(np.diag(shared.sum(axis=1)) - shared, subset_by_index=(1, 1))[1]
    return np.argsort(fiedler[:, 0])
