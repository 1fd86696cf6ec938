"""One pass of coordinate descent on `log det C + tr(C⁻¹ S)`. `kernels/covariance.cu` is the twin.

For a device with pilot `a`, put `u = C⁻¹ a`, `k = aᴴ u` and `q = uᴴ S u`. Its best power is
`power + (q - k) / k²`, clipped to its bounds, and a change `d` takes `u uᴴ d / (1 + d k)` from `C⁻¹`.
"""

import numpy as np

from cuss.device import Array, Kernel, namespace

MOST_PILOT_LENGTH = 1024
"""The kernel keeps two vectors of this length in the shared memory that every GPU has."""

_DESCEND = Kernel("covariance", "covariance_descend")
_DELAY = 16
"""NumPy gathers so many rank-one changes of `C⁻¹` into one matrix product."""


def descend(
    pilots: Array, S: Array, inverse: Array, power: Array, ceiling: Array, order: Array, visits: Array
) -> None:
    """Update the first `visits` devices of each trial's `order` in turn. `inverse` is used up.

    `pilots` is `(n, m)`, `S` and `inverse` are `(trials, m, m)`, `visits` is `(trials,)`, and the others are
    `(trials, n)`.
    """
    n, m = pilots.shape
    if namespace(pilots) is not np:
        _DESCEND[pilots.dtype](
            len(S),
            32 * min(16, -(-m // 4)),
            2 * m * pilots.dtype.itemsize,
            pilots=pilots,
            samples=S,
            inverses=inverse,
            powers=power,
            ceilings=ceiling,
            orders=order,
            visits=visits,
            m=m,
            n=n,
        )
        return
    trials = np.arange(len(S))[:, None]
    for start in range(0, visits.max(), _DELAY):
        devices = order[:, start : start + _DELAY]
        wanted = start + np.arange(devices.shape[1]) < visits[:, None]
        old = power[trials, devices]
        room = np.where(wanted, ceiling[trials, devices] - old, 0)
        power[trials, devices] = old + _changes(pilots[devices], S, inverse, -old * wanted, room)


def _changes(pilots: Array, S: Array, inverse: Array, least: Array, most: Array) -> Array:
    """The changes of a few devices' powers, one after the other. `inverse` is brought up to date."""
    m = pilots.shape[2]
    u = pilots @ inverse.swapaxes(1, 2)
    both = np.concatenate([u, u @ S.swapaxes(1, 2)], axis=2)  # u and S u take the same corrections
    u, conjugates = both[..., :m], pilots.conj()[..., None]
    changes, weights = np.zeros((2, *least.shape))
    for j in range(least.shape[1]):
        row = both[:, j : j + 1]
        overlaps = (u[:, :j] @ conjugates[:, j]).conj() * weights[:, :j, None]
        row -= overlaps.swapaxes(1, 2) @ both[:, :j]
        k = np.maximum((row[..., :m] @ conjugates[:, j])[:, 0, 0].real, 1e-100)
        q = (row[..., :m].conj() @ row[:, 0, m:, None])[:, 0, 0].real
        change = changes[:, j] = np.minimum(np.maximum((q / k - 1) / k, least[:, j]), most[:, j])
        weights[:, j] = change / np.maximum(1 + change * k, 1e-12)
    inverse -= (u * weights[..., None]).swapaxes(1, 2) @ u.conj()
    return changes
