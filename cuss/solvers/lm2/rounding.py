"""How finely measurements were rounded, read from their bits and digits and not only from their type."""

from typing import NamedTuple

import numpy as np

from cuss.solvers.lm2.method import COARSEST, SIGMAS, Measurements, abs2

DOUBLE = 8 * np.finfo(np.float64).eps  # covers the 15 digits that spreadsheets write
SINGLE = float(np.finfo(np.float32).eps) / 2
_COARSEST_STEP = COARSEST / SIGMAS / 5


class Reading(NamedTuple):
    data: Measurements
    scale: np.ndarray
    """`(signals, 1)`: what `y` was divided by."""
    discrete: np.ndarray
    """`(signals,)`: `y` lies on so coarse a grid that it is taken as exact, and may well match by chance."""


def read(y: np.ndarray, erased: np.ndarray, tol: float) -> Reading:
    """Scale `y`, which is 0 where erased, and give each entry its variance. `tol` is the least unit."""
    scale = _typical(np.abs(y))
    parts = np.abs(y.view(np.float64))
    whole = (parts == np.rint(parts)).all(axis=1) & (parts.max(axis=1) < 2**24)
    single = _fits(parts, bits=24) & ~whole
    step, digits = _decimal_step(parts, single)
    if y.dtype.kind == "c":
        step = np.hypot(step[:, ::2], step[:, 1::2])
    step /= scale
    y = y / scale
    coarse = (step > _COARSEST_STEP * np.maximum(np.abs(y), 1)).any(axis=1)
    discrete = whole | coarse | _fits(parts, bits=11)
    step[discrete] = 0
    # Seven to nine digits are how single precision is printed.
    single |= (digits >= 7) & (digits <= 9) & ~discrete
    unit = np.maximum(np.where(single, SINGLE, DOUBLE), tol)
    variance = unit[:, None] ** 2 * abs2(y) + (step / 2) ** 2
    return Reading(Measurements(y, np.where(erased, np.inf, variance), unit), scale, discrete)


def _typical(sizes: np.ndarray) -> np.ndarray:
    """The median of each row's non-zeros, rounded to a power of two so that dividing by it is exact."""
    middle = sizes.shape[1] - 1 - np.count_nonzero(sizes, axis=1, keepdims=True) // 2
    middle = np.minimum(middle + 1, sizes.shape[1] - 1)
    return np.ldexp(0.5, np.frexp(np.take_along_axis(np.sort(sizes, axis=1), middle, axis=1))[1])


def _fits(parts: np.ndarray, bits: int) -> np.ndarray:
    mantissa = np.frexp(parts)[0] * 2.0**bits
    return (mantissa == np.rint(mantissa)).all(axis=1)


def _decimal_step(parts: np.ndarray, single: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The worth of each entry's last printed digit, and each row's most digits. Both are 0 if not printed.

    A format fixes either the decimal places or the significant digits. The larger step is right for both.
    """
    step, digits = np.zeros_like(parts), np.zeros(len(parts), int)
    most = np.where(single, 6, 14)[:, None]
    exponent = np.floor(np.log10(np.where(parts > 0, parts, 1)))
    number = parts * 10.0 ** (most - 1 - exponent)
    slack = np.where(single, SINGLE, DOUBLE / 4)[:, None] * number
    rows = np.flatnonzero((np.abs(number - np.rint(number)) <= slack).all(axis=1) & parts.any(axis=1))
    integer, exponent, present = np.rint(number[rows]).astype(np.int64), exponent[rows], parts[rows] > 0
    used = most[rows] - sum(integer % 10**place == 0 for place in range(1, 14))
    digits[rows] = used.max(axis=1, where=present, initial=0)
    last_place = (exponent - used + 1).min(axis=1, where=present, initial=np.inf, keepdims=True)
    step[rows] = 10.0 ** np.maximum(last_place, np.where(present, exponent - digits[rows, None] + 1, -np.inf))
    return step, digits
