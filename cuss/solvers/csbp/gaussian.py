"""Messages that are a mean and a variance, in float64. `kernels/csbp_gaussian.cu` is the twin.

    check      V = noise + Σ a² var      w = y − Σ a mean      it sends precision a² / V and shift a w / V
    variable   v = 1 / Σ precision       r = v Σ shift         it sends denoise(r, v), damped

Each sum leaves out the edge that the message goes along. Arrays are `(signals, edges)`.
"""

import numpy as np

from cuss.device import Array, Backend, Kernel
from cuss.priors.mixture import Mixture, Posterior, log
from cuss.solvers.csbp.loop import Beliefs, Sweep
from cuss.solvers.csbp.model import Model

RESOLUTION = 1e-14

_CHECKS = Kernel("csbp_gaussian", "csbp_gaussian_checks")
_VARIABLES = Kernel("csbp_gaussian", "csbp_gaussian_variables")
_THREADS = 128
_LANES_PER_CHECK = 4
_SLAB = 1 << 14
_MARGIN = 1 + 1e-14  # keeps a sum less one of its terms above the sum's rounding error
_LEAST_PRECISION = 1e-8


def first_messages(
    model: Model, xp: Backend, y: Array, noise: Array, x: Array, variance: Array
) -> list[Array]:
    """What a sweep takes, when every variable starts by sending `x` and `variance`."""
    variable = xp.asarray(model.graph.variable)
    return [y, noise, *(xp.ascontiguousarray(xp.take(a, variable, axis=1)) for a in (x, variance))]


def on_numpy(model: Model) -> Sweep:
    from scipy import sparse

    graph, step = model.graph, model.step
    (m, n), edges = graph.shape, len(graph.value)
    a, a2, degrees = graph.value, graph.value**2, np.diff(graph.check_starts)
    variable = graph.variable.astype(np.intp)
    of_checks = sparse.csr_array((a, np.arange(edges), graph.check_starts), (m, edges))
    of_checks2 = of_checks.power(2)
    of_variables = sparse.csc_array((np.ones(edges), variable, np.arange(edges + 1)), (n, edges))
    log_shares = log(model.shares)[:, None, None]

    def denoise(odds: Array, precision: Array, shift: Array) -> tuple[Array, Posterior]:
        weights = np.zeros((len(model.variances), *odds.shape))
        weights[1:] = odds + log_shares
        v = 1 / precision
        r = shift * v
        law = Mixture(weights, model.variances[:, None, None], not model.variances[0])
        posterior = law.posterior(r * r, v, 1)
        return posterior.gain * r, posterior

    def sweep(b: Beliefs, y: Array, noise: Array, mean: Array, var: Array) -> None:
        gain = np.repeat(noise + _MARGIN * (of_checks2 @ var.T).T, degrees, axis=1)
        gain -= a2 * var
        np.divide(a, gain, out=gain)
        shift = np.repeat(y - (of_checks @ mean.T).T, degrees, axis=1)
        shift += a * mean
        shift *= gain
        precision = np.multiply(gain, a, out=gain)
        precisions = _MARGIN * (of_variables @ precision.T).T + _LEAST_PRECISION
        shifts = (of_variables @ shift.T).T
        width = max(1, _SLAB // len(y))
        for first in range(0, edges, width):
            e = np.s_[:, first : first + width]
            odds, total, pull = (t.take(variable[e[1]], axis=1) for t in (b.odds, precisions, shifts))
            new, posterior = denoise(odds, total - precision[e], pull - shift[e])
            mean[e] += step * (new - mean[e])
            var[e] += step * (posterior.variance - var[e])
        b.x[...], posterior = denoise(b.odds, precisions, shifts)
        b.variance[...], b.activity[...] = posterior.variance, posterior.activity
        if model.prior.p_group < 1:  # then the laws are a point mass and a unit Gaussian
            b.evidence[...] = (shifts**2 / (1 + precisions) - np.log1p(precisions)) / 2

    return sweep


def on_cuda(model: Model, xp: Backend) -> Sweep:
    graph, step = model.graph, model.step
    (m, n), edges = graph.shape, len(graph.value)
    value, check_starts, by_variable, variable_starts, law = map(
        xp.asarray,
        (
            graph.value,
            graph.check_starts,
            graph.by_variable,
            graph.variable_starts,
            np.concatenate([[0], log(model.shares), model.variances]),
        ),
    )

    def sweep(b: Beliefs, y: Array, noise: Array, mean: Array, var: Array) -> None:
        count = len(y)
        common = {"mean": mean, "var": var, "precision": xp.empty_like(var), "shift": xp.empty_like(var)}
        common |= {"status": b.status, "signals": count, "edges": edges}
        blocks = -(-count * m * _LANES_PER_CHECK // _THREADS)
        _CHECKS(blocks, _THREADS, value=value, starts=check_starts, y=y, noise=noise, m=m, **common)
        _VARIABLES[len(model.variances)](
            -(-count * n // _THREADS),
            _THREADS,
            by_variable=by_variable,
            starts=variable_starts,
            law=law,
            odds=b.odds,
            evidence=b.evidence,
            x=b.x,
            variance=b.variance,
            activity=b.activity,
            n=n,
            step=step,
            **common,
        )

    return sweep
