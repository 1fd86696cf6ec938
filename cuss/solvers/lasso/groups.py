"""A partition of the columns, from the user's labels."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cuss.device import to_host


@dataclass(frozen=True)
class Groups:
    label: np.ndarray
    """`(n,)`: the group of each column, counted from 0."""
    members: np.ndarray
    """`(n,)`: the columns, one group after another."""
    starts: np.ndarray
    """`(groups + 1,)`: where each group begins in `members`."""

    @classmethod
    def check(cls, labels: Any, n: int) -> "Groups":
        needed = f"it must be one label for each of the {n} columns of A"
        try:
            labels = to_host(labels)
            names, label, sizes = np.unique(labels, return_inverse=True, return_counts=True)
        except (TypeError, ValueError):
            raise ValueError(f"groups is ragged or holds labels that cannot be compared; {needed}") from None
        if labels.shape not in ((n,), (1, n), (n, 1)):
            raise ValueError(f"groups has shape {labels.shape}; {needed}")
        if (names != names).any():
            raise ValueError(f"groups holds NaN; {needed}")
        label = label.reshape(n)
        return cls(label, np.argsort(label, kind="stable"), np.append(0, sizes.cumsum()))

    def mean(self, values: np.ndarray) -> np.ndarray:
        """For each column, the mean of `values` over its group."""
        return (np.bincount(self.label, values) / np.diff(self.starts))[self.label]
