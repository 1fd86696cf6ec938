"""`cuss.amp`: checks the arguments, takes the units out, and hands over to NumPy or CUDA."""

import functools
import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from cuss.device import Array, checks, namespace, real_dtype, to_backend
from cuss.matrices.blocks import BlockOperator, Blocks
from cuss.matrices.operator import Operator
from cuss.metrics import energies
from cuss.priors.mixture import Mixture
from cuss.priors.models import Prior, check_prior
from cuss.solvers.amp import coupled, on_cuda, on_numpy
from cuss.solvers.amp.conditioning import Conditioned, as_it_is, condition, is_coherent, normalised
from cuss.solvers.amp.state import Iteration, Model, Scalars
from cuss.solvers.problem import Problem, Progress
from cuss.solvers.result import Result


def amp(
    A: Array,
    y: Array,
    prior: Prior | None = None,
    noise_var: Array | None = None,
    *,
    textbook: bool = False,
    max_iter: int | None = None,
    tol: float = 1e-2,
    device: str | None = None,
    progress: Progress | None = None,
) -> Result:
    """Estimate the posterior of `x` in `y = A x + noise` by approximate message passing.

    AMP fails on nearly parallel columns, as in deblurring, so `ep` takes those if its size limit allows.

    Args:
        A: `(m, n)`, dense, sparse or an operator, of any scale, mean or conditioning.
        y: `(..., m)`.
        prior: The law of `x`. If None, a point mass and three Gaussians are fitted to each signal by EM.
        noise_var: `E|noise|²`, once or per signal. If None, it is learned from each signal.
        textbook: Run the plain undamped iteration, which reads the noise off the residual and so has no use
            for `noise_var`. It is safe only for large matrices of independent zero-mean entries.
        max_iter: The most iterations for a signal: 1000, and 100 more for each block of a coupled operator.
        tol: A signal stops when an iteration moves it by less than `tol` times its own predicted error,
            `‖Δx‖ < tol sqrt(Σ variance)`, or by no more than rounding.
        device: "auto", "cuda" or "cpu". The default is `CUSS_DEVICE`, or else "auto".
        progress: Called with the number of signals that have just been finished.

    Returns:
        The posterior mean as `x`, with `variance`, `activity` and `noise_var`.
    """
    problem = Problem.check(A, y, device, operators=True)
    textbook = checks.flag("textbook", textbook)
    blocks = problem.A.blocks if isinstance(problem.A, BlockOperator) and not textbook else None
    blocks = blocks if blocks and blocks.profile.blocks > 1 else None
    conditioner = as_it_is if blocks else normalised if textbook else condition
    if max_iter is None:
        max_iter = 1000 + 100 * (blocks.profile.blocks if blocks else 0)
    choose = functools.partial(_iteration, blocks)
    return estimate(problem, prior, noise_var, choose, max_iter, tol, progress, textbook, conditioner)


def _iteration(blocks: Blocks | None, model: Model) -> Iteration:
    from cuss.solvers.ep import solver as ep  # which builds on this module

    on_cpu, (rows, n) = namespace(model.gains) is np, model.B.shape
    stored = model.orthogonal and not isinstance(model.B, Operator)
    if stored and ep.affordable(rows, n) and is_coherent(model.B, model.gains):
        return ep.iteration(model)
    iterate = coupled.Solver(blocks, model) if blocks else (on_numpy if on_cpu else on_cuda).prepare(model)
    return iterate, model.B.dtype.itemsize * (2 if on_cpu else 6) * (n + 2 * model.measurements) + 256


def estimate(
    problem: Problem,
    prior: Prior | None,
    noise_var: Array | None,
    choose: Callable[[Model], Iteration],
    max_iter: int,
    tol: float,
    progress: Progress | None,
    textbook: bool = False,
    conditioner: Callable[..., Conditioned] = condition,
) -> Result:
    """All that surrounds the iteration, which `choose` gives: AMP's, or EP's."""
    xp, real = problem.xp, real_dtype(problem.dtype)
    m, n = problem.A.shape
    law = None if prior is None else check_prior(prior).mixture(n)
    noise = None if noise_var is None else problem.per_signal("noise_var", noise_var)
    max_iter, tol = checks.stopping(max_iter, tol)

    with problem.preparing():
        system = conditioner(problem.A, xp, problem.dtype)
    start, prior_unit = _unit_prior(law, system)
    model = Model(
        B=system.B,
        gains=system.gains,
        orthogonal=system.orthogonal,
        least_squares_gain=system.least_squares_gain,
        measurements=m,
        columns=int(np.count_nonzero(system.norms)),
        prior=start.on(xp, real),
        learn_prior=law is None,
        learn_noise=noise is None,
        textbook=textbook,
        tol=tol,
        resolution=max(1e-12, (16 if isinstance(system.B, Operator) else 4) * float(np.finfo(real).eps)),
        max_iter=max_iter,
        period=math.gcd(max_iter, 4),
    )
    iterate, signal_bytes = choose(model)

    def solve(y: Array, rows: slice) -> Result:
        energy = energies(y)
        unit = xp.sqrt(energy / model.columns) if law is None else xp.full(len(y), prior_unit)
        divisor = xp.where(unit > 0, unit, 1.0)
        b, leftover = system.transform(y * (1 / divisor).astype(real)[:, None])
        given = None if noise is None else xp.asarray(noise[rows])
        table = _first_table(
            model, energy / divisor**2, leftover, None if given is None else given / divisor**2
        )
        result = _in_units(iterate(b, table), unit, system.norms, law)
        return replace(result, noise_var=given) if given is not None or textbook else result

    return problem.run(solve, signal_bytes, progress)


def _unit_prior(law: Mixture | None, system: Conditioned) -> tuple[Mixture, float]:
    """The law of `norms * x / unit`, whose mean power is 1, and that unit."""
    if law is None:
        rate = 0.2 * min(1, len(system.gains) / len(system.norms))
        spread = np.array([[0.0], [1.0], [10.0], [100.0]])
        return Mixture.of([[1 - rate]] + 3 * [[rate / 3]], spread / (rate * spread[1:].mean())), 1.0
    norms = system.norms
    law = law.scaled(norms[:, None] if np.ptp(norms) else norms[0])
    unit = math.sqrt(law.power.mean() * len(norms) / np.count_nonzero(norms)) or 1.0
    return law.scaled(1 / unit), unit


def _first_table(model: Model, energy: Array, leftover: Array, noise: Array | None) -> Array:
    """The per-signal numbers before the first iteration: `(numbers, signals)`."""
    xp, real = namespace(energy), model.gains.dtype
    energy = xp.where(energy > 0, energy, 1.0)
    power = energy / model.measurements
    floor = xp.maximum(power * max(2 * float(np.finfo(real).eps), 1e-14) ** 2, 1e-25)
    scalars = Scalars(
        noise=xp.clip(0.01 * power if noise is None else noise, floor, 1e25),
        noise_floor=floor,
        leftover=leftover,
        misfit_limit=1e6 * energy,
        t=1,
        v=1e25,
        stalls=0,
        least_t=np.inf,
        least_change=np.inf,
    )
    learned = [*model.prior.log_weights[:, 0], *model.prior.variances[:, 0]] if model.learn_prior else []
    table = xp.empty((len(scalars) + len(learned), len(energy)), real)
    for i, values in enumerate([*scalars, *learned]):
        table[i] = values
    return table


def _in_units(result: Result, unit: Array, norms: np.ndarray, law: Mixture | None) -> Result:
    """Put the user's units back, in place."""
    xp, x, variance, activity = namespace(unit), result.x, result.variance, result.activity
    assert variance is not None and activity is not None
    typical = norms.max()
    per_signal = (unit / typical).astype(variance.dtype)[:, None]
    scale = per_signal * to_backend(typical / np.where(norms > 0, norms, np.inf), xp, variance.dtype)
    x *= scale
    variance *= scale
    variance *= scale
    if len(blind := np.flatnonzero(norms == 0)):
        # Nothing measures these entries, so they keep their prior.
        unseen, seen = xp.asarray(blind), xp.asarray(np.flatnonzero(norms))
        if law is None:
            variance[:, unseen] = (abs(x) ** 2 + variance)[:, seen].mean(axis=1, keepdims=True)
            activity[:, unseen] = activity[:, seen].mean(axis=1, keepdims=True)
        else:
            variance[:, unseen] = xp.asarray(np.broadcast_to(law.power[:, 0], norms.shape)[blind])
    return replace(result, noise_var=result.noise_var * unit**2)
