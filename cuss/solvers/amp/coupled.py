"""AMP on a coupled operator, in array code for both back ends.

Recovery spreads as a wave, so each block needs a variance of its own. With `A2` the entries' variances:

    V = A2 variance;   s = (y - A x + V s) / (noise + V);   v = 1 / (A2ᵀ (1 / (noise + V)))
    x, variance = denoise(x + v Aᴴ s, v)

One signal fills the cache and the GPU, so they go one at a time. Entries stay dealt out to their blocks.
"""

from dataclasses import replace

import numpy as np

from cuss.device import Array, namespace, parts_of, to_host
from cuss.device.threads import stop_if_cancelled
from cuss.matrices.blocks import Blocks
from cuss.metrics import energies
from cuss.priors.mixture import Mixture, Posterior
from cuss.solvers.amp.on_numpy import LEAST_SPREAD
from cuss.solvers.amp.state import Model, Scalars
from cuss.solvers.result import Result, Status

_ITERATIONS_PER_TEST = 8
_PATIENCE = 240
"""Iterations in which the predicted error must fall by a thousandth."""


class Solver:
    def __init__(self, blocks: Blocks, model: Model) -> None:
        self.model, self.blocks, self.xp = model, blocks, namespace(model.gains)
        xp, profile, real = self.xp, blocks.profile, model.gains.dtype
        self.variances, self.rows = xp.asarray(profile.variances, real), xp.asarray(profile.rows, real)
        self.block_of_row = xp.asarray(np.repeat(np.arange(len(profile.rows)), profile.rows))
        self.present = blocks.deal(xp.ones((1, profile.n), real))[0]
        self.padded = self.present.size > profile.n
        self.prior = model.prior
        if self.prior.p_group == 1:
            self.prior = replace(
                self.prior,
                log_weights=self._dealt(self.prior.log_weights),
                variances=self._dealt(self.prior.variances),
            )

    def __call__(self, y: Array, table: Array) -> Result:
        xp, count, n = self.xp, len(y), self.blocks.profile.n
        x, variance, activity = (xp.empty((count, n), dtype) for dtype in (y.dtype, table.dtype, table.dtype))
        status, iterations, noise = (xp.empty(count, dtype) for dtype in (np.int8, np.int32, table.dtype))
        for i in range(count):
            first = Scalars(*table[: len(Scalars._fields), i])
            mean, posterior, outcome, iterations[i], noise[i] = self._solve(y[i], first)
            for out, values in ((x, mean), (variance, posterior.variance), (activity, posterior.activity)):
                out[i] = self.blocks.gather(values[None])[0]
            status[i] = outcome.value
        return Result(x, status, iterations, variance, activity, noise_var=noise)

    def _solve(self, y: Array, first: Scalars) -> tuple[Array, Posterior, Status, int, Array]:
        xp, model, blocks = self.xp, self.model, self.blocks
        prior = self.prior
        x, s = xp.zeros(self.present.shape, y.dtype), xp.zeros_like(y)
        errors, noise = self.present.sum(axis=1), first.noise
        least, least_at = np.inf, 0
        for iteration in range(1, model.max_iter + 1):
            stop_if_cancelled()
            spread = self.variances @ errors
            precision = 1 / (noise + spread)
            residual = y - blocks.measure(x[None])[0]
            s = (residual + spread[self.block_of_row] * s) * precision[self.block_of_row]
            v = 1 / ((self.rows * precision) @ self.variances)[:, None]
            if model.learn_noise:
                # Unlike EM, this lets the rows that the wave has passed decide.
                surprise = (energies(s) / (self.rows @ precision)).astype(noise.dtype)
                noise = xp.maximum(noise * xp.clip(surprise, 0.5, 2), first.noise_floor)

            r = blocks.spread(s[None])[0]
            r *= v
            r += x
            energy = (r * r.conj()).real
            posterior = self._denoise(prior, energy, v, parts_of(y.dtype))
            if model.learn_prior:
                prior = self._refit(prior, posterior, energy, v)
            previous, x = x, xp.multiply(r, posterior.gain, out=r)
            errors = posterior.variance.sum(axis=1)

            if iteration % _ITERATIONS_PER_TEST == 0 or iteration == model.max_iter:
                change, error = to_host(energies(x - previous)), to_host(errors)
                if not (np.isfinite(change + error).all() and energies(residual) <= first.misfit_limit):
                    return x, posterior, Status.DIVERGED, iteration, noise
                # Block by block, or a slow wave would be lost in the error of all that lies ahead of it.
                if (change <= model.tol**2 * error + model.resolution**2 * to_host(energies(x))).all():
                    return x, posterior, Status.CONVERGED, iteration, noise
                if error.sum() < 0.999 * least:
                    least, least_at = error.sum(), iteration
                elif iteration > least_at + _PATIENCE:
                    return x, posterior, Status.STALLED, iteration, noise
        return x, posterior, Status.MAX_ITER, model.max_iter, noise

    def _denoise(self, prior: Mixture, energy: Array, v: Array, parts: int) -> Posterior:
        blocks = self.blocks
        if prior.p_group < 1:  # groups lie together only in the signal's own order
            energy, v = (blocks.gather((values * self.present)[None]).T for values in (energy, v))
            return Posterior(*(blocks.deal(field.T)[0] for field in prior.posterior(energy, v, parts)[:3]))
        posterior = prior.posterior(energy, v, parts)
        for field in posterior if self.padded else ():
            if field is not None:
                field *= self.present
        return posterior

    def _refit(self, prior: Mixture, posterior: Posterior, energy: Array, v: Array) -> Mixture:
        """One step of EM. Its sums run over blocks, each with its own `v`."""
        xp, shares = self.xp, posterior.shares
        assert shares is not None
        counts, sums = shares.sum(axis=2), (shares * energy).sum(axis=2)
        shrink = prior.variances[..., 0] / (prior.variances[..., 0] + v.T)
        total = counts.sum(axis=1) + 1e-6
        variances = (shrink * (shrink * sums + v.T * counts)).sum(axis=1) / total
        variances[1:] = xp.maximum(variances[1:], LEAST_SPREAD * v.min())
        log_weights = xp.log(total / self.blocks.profile.n)
        return replace(prior, log_weights=log_weights[:, None, None], variances=variances[:, None, None])

    def _dealt(self, parameter: Array) -> Array:
        """`(components, n or 1, 1)` in a shape that goes with `(blocks, length)`."""
        return parameter if parameter.shape[1] == 1 else self.blocks.deal(parameter[..., 0])
