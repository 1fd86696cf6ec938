"""`cuss.csbp`: checks the arguments, takes the units out, and passes one kind of message or the other."""

import os
from dataclasses import dataclass

import numpy as np

from cuss.device import Array, Backend, checks, free_bytes, to_backend
from cuss.matrices.operator import apply
from cuss.priors.models import Prior, check_prior
from cuss.solvers.csbp import density, gaussian, grid
from cuss.solvers.csbp.loop import iterate
from cuss.solvers.csbp.model import Model
from cuss.solvers.problem import Problem, Progress
from cuss.solvers.result import Result, Status

_FIELDS = ("x", "variance", "activity", "status", "iterations")
_REFINING_ITERATIONS = 1000


def csbp(
    H: Array,
    y: Array,
    prior: Prior,
    noise_var: Array = 0,
    messages: str = "density",
    *,
    max_iter: int = 1000,
    tol: float = 1e-3,
    points: int | None = None,
    device: str | None = None,
    progress: Progress | None = None,
) -> Result:
    """Estimate the posterior of a real `x` in `y = H x + noise` by belief propagation on the graph of `H`.

    Densities give the exact posterior on a tree, up to the grid. Where they have pinned a signal down to
    less than the grid's spacing, Gaussian messages take it from there to the precision of the data.

    Args:
        H: `(m, n)`, real. Time and memory grow with its non-zero entries.
        y: `(..., m)`, real.
        prior: The law of `x`.
        noise_var: The variance of the noise, once or per signal.
        messages: "density" passes densities on a grid. "gaussian" passes means and variances, which is far
            quicker and needs a few more measurements.
        max_iter: The most iterations for a signal. Those that refine it below the grid are not counted.
        tol: A signal stops when an undamped iteration would move its means and deviations by less than `tol`
            times its predicted error, `sqrt(Σ variance)`, or by no more than rounding.
        points: The size of the grid, a power of two. By default it is chosen from `H` and the prior.
        device: "auto", "cuda" or "cpu". The default is `CUSS_DEVICE`, or else "auto".
        progress: Called with the number of signals that have just been finished.

    Returns:
        The posterior mean as `x`, with `variance` and `activity`. A signal is `STALLED` if it came to rest
        where it does not explain `y`.
    """
    problem = Problem.check(H, y, device, "H")
    for name, array in (("H", problem.A), ("y", problem.y)):
        if array.dtype.kind == "c":
            raise ValueError(f"{name} is complex; csbp passes messages on the real line, so it must be real")
    if not isinstance(messages, str) or messages not in ("density", "gaussian"):
        raise ValueError(f"messages is {messages!r}; it must be 'density' or 'gaussian'")
    if points is not None and checks.integer("points", points, 32, 1 << 16).bit_count() != 1:
        raise ValueError(f"points is {points}; it must be a power of two")
    law = check_prior(prior).mixture(problem.A.shape[1])
    noise = problem.per_signal("noise_var", noise_var)
    max_iter, tol = checks.stopping(max_iter, tol)

    xp, model = problem.xp, Model.of(problem.A, law)
    points = 0 if messages == "gaussian" else int(points or grid.choose_points(model))
    held = _bytes_per_signal(model, xp, points)
    decoder = _Decoder(model, xp, points, max_iter, tol)
    x_unit, y_unit = xp.asarray(model.x_unit), xp.asarray(model.y_unit)
    rounding = max(2 * float(np.finfo(problem.dtype).eps), 1e-12)

    def solve(y: Array, rows: slice) -> Result:
        y = y / y_unit
        result = decoder.decode(y, xp.asarray(noise[rows])[:, None] / y_unit**2 + rounding**2 * (1 + y * y))
        assert result.variance is not None and result.activity is not None
        return Result(
            x=(result.x * x_unit).astype(problem.dtype),
            status=result.status,
            iterations=result.iterations,
            variance=(result.variance * x_unit**2).astype(problem.dtype),
            activity=result.activity.astype(problem.dtype),
        )

    return problem.run(solve, held, progress)


def _bytes_per_signal(model: Model, xp: Backend, points: int) -> int:
    """All that one signal holds. Refuses a problem for which that is more than there is."""
    (m, n), edges = model.graph.shape, len(model.graph.value)
    # cuFFT needs the terms, their spectra, the products, and room to work.
    copies = 1 if xp is np else 5
    held = 4 * points * (copies * edges + 2 * n + 5 * m) + 64 * edges + 160 * n + 64 * m
    if held > (room := _host_bytes() if xp is np else free_bytes(xp)):
        remedy = "use messages='gaussian' or fewer points" if points else "it must have fewer"
        raise ValueError(
            f"H has {edges:,} non-zero entries, whose messages need {held / 1e9:.3g} GB "
            f"of the {room / 1e9:.3g} GB that there is; {remedy}"
        )
    return held


def _host_bytes() -> float:
    if not hasattr(os, "sysconf"):
        return np.inf
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


@dataclass
class _Decoder:
    """Solves the problem without units. `y` and `noise` are `(signals, m)`, and no points mean Gaussians."""

    model: Model
    xp: Backend
    points: int
    max_iter: int
    tol: float

    def __post_init__(self) -> None:
        model, xp, points = self.model, self.xp, self.points
        matrix = model.matrix()
        self.matrix, self.squares = to_backend(matrix, xp), to_backend(matrix.power(2), xp)
        self.gaussian_sweep = gaussian.on_numpy(model) if xp is np else gaussian.on_cuda(model, xp)
        if points:
            self.density_sweep = (
                density.on_numpy(model, points) if xp is np else density.on_cuda(model, xp, points)
            )

    def decode(self, y: Array, noise: Array) -> Result:
        xp, (count, n) = self.xp, (len(y), self.model.graph.shape[1])
        if count == 0:
            nothing = xp.zeros((0, n))
            return Result(nothing, xp.zeros(0, np.int8), xp.zeros(0, np.int32), nothing, nothing)
        # NumPy takes as many signals at a time as stay in the cache.
        size = (len(self.model.graph.value) + n) * max(self.points, 8)
        width = max(1, 4 * density.SLAB // size) if xp is np else count
        method = self._by_densities if self.points else self._by_gaussians
        parts = [method(y[i : i + width], noise[i : i + width]) for i in range(0, count, width)]
        return Result(**{name: xp.concatenate([getattr(part, name) for part in parts]) for name in _FIELDS})

    def _by_gaussians(self, y: Array, noise: Array) -> Result:
        variance = self.xp.tile(self.xp.asarray(self.model.power), (len(y), 1))
        return self._gaussians_from(y, noise, 0 * variance, variance, self.max_iter)

    def _gaussians_from(self, y: Array, noise: Array, x: Array, variance: Array, max_iter: int) -> Result:
        start = gaussian.first_messages(self.model, self.xp, y, noise, x, variance)
        result = iterate(self.model, self.gaussian_sweep, start, max_iter, self.tol, gaussian.RESOLUTION)
        return self._judged(result, y, noise, slack=100)

    def _by_densities(self, y: Array, noise: Array) -> Result:
        model, xp = self.model, self.xp
        spacing = grid.choose_spacing(model, xp, y, noise, self.points)
        start = grid.first_messages(model, xp, y, noise, spacing, self.points)
        result = iterate(model, self.density_sweep, start, self.max_iter, self.tol, grid.RESOLUTION)
        cell = spacing[:, None] ** 2
        # At a fixed point of densities, even unsure means satisfy each check up to its noise.
        result = self._judged(result, y, noise + cell, slack=0.25 + 100 * self.tol**2)
        self._refine(result, y, noise, cell)
        return result

    def _refine(self, result: Result, y: Array, noise: Array, cell: Array) -> None:
        """Where the grid is what limits a signal, go on with Gaussians. `cell` is the squared spacing.

        Their answer is kept only if it converges, explains `y`, and stays within a spacing of the densities'.
        """
        assert result.variance is not None
        xp, seen = self.xp, self.xp.asarray(np.diff(self.model.graph.variable_starts) > 0)
        unresolved = (noise < cell).any(axis=1) & (float(self.model.variances[0]) < cell[:, 0] / 2)
        rows = xp.flatnonzero(unresolved & ((result.variance * seen).mean(axis=1) < cell[:, 0]))
        if len(rows) == 0:
            return
        x, variance = result.x[rows], result.variance[rows] + cell[rows] / 12
        fine = self._gaussians_from(y[rows], noise[rows], x, variance, _REFINING_ITERATIONS)
        kept = xp.flatnonzero(fine.converged & (((fine.x - x) ** 2).mean(axis=1) < cell[rows, 0]))
        for name in ("x", "variance", "activity", "status"):
            getattr(result, name)[rows[kept]] = getattr(fine, name)[kept]

    def _judged(self, result: Result, y: Array, noise: Array, slack: float) -> Result:
        """Mark the signals at rest whose residual exceeds the noise and `slack` times their variance."""
        misfit = ((y - apply(self.matrix, result.x)) ** 2).sum(axis=1)
        allowed = (100 * noise + slack * apply(self.squares, result.variance)).sum(axis=1)
        stalled = result.converged & (misfit > allowed)
        result.status[...] = self.xp.where(stalled, Status.STALLED.value, result.status)
        return result
