"""`cuss.amp`: checks the arguments, conditions the matrix, and chooses the form of the iteration."""

import functools
import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from cuss.device import Array, Compiled, checks, real_dtype
from cuss.matrices.blocks import BlockOperator, Blocks
from cuss.matrices.operator import Operator
from cuss.metrics import energies
from cuss.priors.mixture import Mixture
from cuss.priors.models import Prior, check_prior
from cuss.solvers.amp import coupled, on_cpu, on_cuda, on_numpy, streaming, units
from cuss.solvers.amp.conditioning import Conditioned, as_it_is, condition, normalised
from cuss.solvers.amp.state import Iteration, Model, Plan
from cuss.solvers.problem import Problem, Progress
from cuss.solvers.result import Result

_LARGE = 1 << 18
"""Above so many entries an iteration dwarfs the stopping rule, which is then tested more often."""

Choice = Callable[[Problem, Conditioned, Model], Iteration | Compiled]
"""Gives the iteration, or the CPU kernel that does all the work."""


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
        A: `(m, n)`, dense, sparse, an operator or prepared, of any scale, mean or conditioning.
        y: `(..., m)`.
        prior: The law of `x`. If None, a point mass and three Gaussians are fitted to each signal by EM.
        noise_var: `E|noise|²`, once or per signal. If None, it is learned from each signal.
        textbook: Run the plain undamped iteration, which reads the noise off the residual and so has no use
            for `noise_var`. It is safe only for large matrices of independent zero-mean entries.
        max_iter: The most iterations for a signal: 1000, and 100 more for each block of a coupled operator.
        tol: A signal stops when an iteration moves it by less than `tol` times its own predicted error,
            `‖Δx‖ < tol sqrt(Σ variance)`, or by no more than rounding.
        device: "auto", "cuda", "cpu" or "numpy". The default is `CUSS_DEVICE`, or else "auto".
        progress: Called with the number of signals that have just been finished.

    Returns:
        The posterior mean as `x`, with `variance`, `activity` and `noise_var`.
    """
    problem = Problem.check(A, y, device, operators=True)
    textbook = checks.flag("textbook", textbook)
    blocks = None if textbook else _coupling(problem.A)
    conditioner = as_it_is if blocks else normalised if textbook else condition
    if max_iter is None:
        max_iter = 1000 + 100 * (blocks.profile.blocks if blocks else 0)
    return estimate(problem, prior, noise_var, _choose, max_iter, tol, progress, textbook, conditioner)


def _coupling(A: Array) -> Blocks | None:
    return A.blocks if isinstance(A, BlockOperator) and A.blocks.profile.blocks > 1 else None


def _choose(problem: Problem, system: Conditioned, model: Model) -> Iteration | Compiled:
    from cuss.solvers.ep import solver as ep  # which builds on this module

    rows, n = model.B.shape
    if ep.affordable(rows, n) and system.coherent:
        return ep.choose(problem, system, model)
    held = model.bytes_per_signal
    if not model.textbook and (blocks := _coupling(problem.A)):
        return Iteration(coupled.Solver(blocks, model), held)
    if problem.xp is not np:
        return Iteration(on_cuda.resident(model) or streaming.on_cuda(problem, system, model), held)
    if kernel := on_cpu.amp_kernel(problem, model, streaming.is_few(problem)):
        return kernel
    return streaming.on_cpu(problem, system, model) or Iteration(on_numpy.prepare(model), held // 3)


def estimate(
    problem: Problem,
    prior: Prior | None,
    noise_var: Array | None,
    choose: Choice,
    max_iter: int,
    tol: float,
    progress: Progress | None,
    textbook: bool = False,
    conditioner: Callable[..., Conditioned] = condition,
) -> Result:
    """All that surrounds the iteration, which `choose` gives: AMP's, or EP's."""
    law = None if prior is None else check_prior(prior).mixture(problem.A.shape[1])
    noise = None if noise_var is None else problem.per_signal("noise_var", noise_var)
    max_iter, tol = checks.stopping(max_iter, tol)

    def plan() -> Plan:
        system = problem.once(conditioner, lambda: conditioner(problem.A, problem.xp, problem.dtype))
        real = real_dtype(problem.dtype)
        start, prior_unit = units.unit_prior(law, system)
        model = Model(
            B=system.B,
            gains=system.gains,
            orthogonal=system.orthogonal,
            least_squares_gain=system.least_squares_gain,
            measurements=problem.A.shape[0],
            columns=int(np.count_nonzero(system.norms)),
            prior=start.on(problem.xp, real),
            learn_prior=law is None,
            learn_noise=noise is None,
            textbook=textbook,
            tol=tol,
            resolution=max(1e-12, (16 if isinstance(system.B, Operator) else 4) * float(np.finfo(real).eps)),
            max_iter=max_iter,
            period=math.gcd(max_iter, 2 if math.prod(problem.A.shape) > _LARGE else 4),
        )
        chosen = choose(problem, system, model)
        if isinstance(chosen, Compiled):
            return on_cpu.plan(chosen, system, model, law, prior_unit)
        return functools.partial(_in_pieces, chosen, system, model, law, prior_unit)

    settings = prior, noise is None, textbook, max_iter, tol, streaming.is_few(problem)
    return problem.once(choose, plan, settings)(problem, noise, progress)


def _in_pieces(
    iteration: Iteration,
    system: Conditioned,
    model: Model,
    law: Mixture | None,
    prior_unit: float,
    problem: Problem,
    noise: np.ndarray | None,
    progress: Progress | None,
) -> Result:
    xp = problem.xp

    def solve(y: Array, rows: slice) -> Result:
        energy = energies(y)
        unit = xp.sqrt(energy / model.columns) if law is None else xp.full(len(y), prior_unit)
        divisor = xp.where(unit > 0, unit, 1.0)
        b, leftover = system.transform(y * (1 / divisor).astype(model.gains.dtype)[:, None])
        given = None if noise is None else xp.asarray(noise[rows])
        table = units.first_table(
            model, energy / divisor**2, leftover, None if given is None else given / divisor**2
        )
        result = units.in_units(iteration.iterate(b, table), unit, system.norms)
        units.keep_prior(result, system.norms, law)
        return replace(result, noise_var=given) if given is not None or model.textbook else result

    return problem.run(solve, iteration.bytes_per_signal, progress, iteration.piece_sizes)
