"""The priors that users name. Each is a `Mixture` with its own parameters."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from cuss.device import Array, checks, like, namespace, parts_of, real_dtype
from cuss.device.random import Seed, drawing_device
from cuss.priors.mixture import Mixture
from cuss.priors.sampling import draw


class Denoised(NamedTuple):
    mean: Array
    variance: Array
    activity: Array


class Prior:
    """What every prior can do. Variances are `E|x|²`, for real and complex signals alike."""

    def __init__(self, mixture: Mixture, **parameters: object) -> None:
        self._mixture = mixture
        self._parameters = parameters
        vars(self).update(parameters)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in self._parameters.items())})"

    def mixture(self, n: int | None = None) -> Mixture:
        """The law of a signal of `n` entries, in the form that the solvers take."""
        if n is None:
            return self._mixture
        entries = max(self._mixture.log_weights.shape[1], self._mixture.variances.shape[1])
        if entries not in (1, n):
            raise ValueError(f"prior has values for {entries} entries; the signal has {n}")
        if n % (size := self._mixture.group_size):
            raise ValueError(f"group_size is {size}; it must divide the signal's length, {n}")
        return self._mixture

    def active_power(self, n: int) -> np.ndarray:
        """`E|x|²` of each entry, given that it is active: `(n,)`."""
        mixture = self.mixture(n)
        shares = np.exp(mixture.log_weights[1:] - mixture.log_weights[1:].max(axis=0))
        return np.broadcast_to((shares * mixture.variances[1:]).sum(axis=0) / shares.sum(axis=0), (n, 1))[
            :, 0
        ]

    def sample(
        self,
        shape: int | Sequence[int],
        dtype: DTypeLike = "float64",
        seed: Seed = None,
        *,
        first: int = 0,
        device: str | None = None,
        antennas: int | None = None,
    ) -> Array:
        """Draw signals of shape `(..., n)`, as a NumPy array or, on the GPU, a CuPy array.

        A seed names an endless sequence of signals, the same on every device. `first` says where to start.
        `antennas` adds a last axis, along which an entry keeps its activity and draws new values.
        `device` is "auto", "cuda", "cpu" or "numpy". The default is the host.
        """
        return self.sample_with_support(shape, dtype, seed, first=first, device=device, antennas=antennas)[0]

    def sample_with_support(
        self,
        shape: int | Sequence[int],
        dtype: DTypeLike = "float64",
        seed: Seed = None,
        *,
        first: int = 0,
        device: str | None = None,
        antennas: int | None = None,
    ) -> tuple[Array, Array]:
        """What `sample` gives, and a mask `(..., n)` of the entries that are active."""
        *batch, n = checks.shape(shape)
        dtype, first = checks.float_type(dtype), checks.integer("first", first, least=0)
        last_axis = () if antennas is None else (checks.integer("antennas", antennas),)
        rows = range(first, first + math.prod(batch))
        x, active = draw(self.mixture(n), rows, n, math.prod(last_axis), dtype, seed, drawing_device(device))
        return x.reshape(*batch, n, *last_axis), active.reshape(*batch, n)

    def denoise(self, r: Array, noise_var: float) -> Denoised:
        """The posterior of `x` given `r = x + noise`, for `r` of shape `(..., n)`."""
        array = checks.numeric("r", r)
        checks.finite("r", array)
        xp, dtype = namespace(array), checks.working_type(array)
        deviation = math.sqrt(checks.real("noise_var", noise_var))
        if deviation == 0 or array.ndim == 0:
            raise ValueError(
                f"r has shape {array.shape} and noise_var is {noise_var}; give signals and noise"
            )
        n = array.shape[-1]
        mixture = self.mixture(n).scaled(np.full((n, 1), 1 / deviation)).on(xp, real_dtype(dtype))
        signals = array.astype(dtype).reshape(-1, n).T
        v = xp.ones(signals.shape[1], real_dtype(dtype))
        gain, variance, activity, _ = mixture.posterior(abs(signals / deviation) ** 2, v, parts_of(dtype))
        fields = gain * signals, variance * deviation**2, activity
        return Denoised(*(like(field.T.reshape(array.shape), r) for field in fields))


class BernoulliGaussian(Prior):
    """Each entry is zero or, with probability `p`, Gaussian. Both parameters may be given per entry."""

    p: float | np.ndarray
    variance: float | np.ndarray

    def __init__(self, p: ArrayLike, variance: ArrayLike = 1) -> None:
        ps, variances = _per_entry("p", p, most=1), _per_entry("variance", variance)
        if len({len(ps), len(variances), 1}) > 2:
            raise ValueError(f"p has {len(ps)} values and variance has {len(variances)}; they must agree")
        mixture = Mixture.of([1 - ps, ps], [0 * variances, variances])
        super().__init__(mixture, p=_plain(ps), variance=_plain(variances))


class GroupSparse(Prior):
    """Consecutive groups of `group_size` entries are active with probability `p_group`.

    A member of an active group is Gaussian with probability `p_member`, and all other entries are zero.
    """

    group_size: int
    p_group: float
    p_member: float
    variance: float | np.ndarray

    def __init__(self, group_size: int, p_group: float, p_member: float = 1, variance: ArrayLike = 1) -> None:
        size = checks.integer("group_size", group_size)
        p_group, p_member = checks.real("p_group", p_group, 0, 1), checks.real("p_member", p_member, 0, 1)
        variances = _per_entry("variance", variance)
        mixture = Mixture.of([[1 - p_member], [p_member]], [0 * variances, variances], size, p_group)
        super().__init__(
            mixture, group_size=size, p_group=p_group, p_member=p_member, variance=_plain(variances)
        )


class GaussianMixture(Prior):
    """Each entry comes from one of several zero-mean Gaussians. A variance may be 0.

    An entry counts as active if it is not from the narrowest of them.
    """

    weights: np.ndarray
    variances: np.ndarray

    def __init__(self, weights: checks.Vector, variances: checks.Vector) -> None:
        shares, spreads = _per_entry("weights", weights, most=1), _per_entry("variances", variances)
        if len(shares) != len(spreads):
            raise ValueError(
                f"weights has {len(shares)} values and variances has {len(spreads)}; they must agree"
            )
        if abs(shares.sum() - 1) > 1e-6:
            raise ValueError(f"weights add up to {shares.sum():g}; they must add up to 1")
        distinct, component = np.unique(spreads, return_inverse=True)
        merged = np.bincount(component, shares / shares.sum())
        if len(distinct) == 1:  # a lone Gaussian is always active
            distinct, merged = np.append(0, distinct), np.append(0, merged)
        super().__init__(Mixture.of(merged[:, None], distinct[:, None]), weights=shares, variances=spreads)


def check_prior(prior: object) -> Prior:
    if not isinstance(prior, Prior):
        raise ValueError(f"prior is {prior!r}; it must be from cuss.priors, such as BernoulliGaussian(0.1)")
    return prior


def _per_entry(name: str, values: ArrayLike, most: float = math.inf) -> np.ndarray:
    array = np.atleast_1d(checks.reals(name, values, 0, most).squeeze())
    if array.ndim != 1 or array.size == 0:
        raise ValueError(f"{name} has shape {array.shape}; it must be one number or a list of them")
    array.flags.writeable = False
    return array


def _plain(values: np.ndarray) -> float | np.ndarray:
    return values.item() if len(values) == 1 else values
