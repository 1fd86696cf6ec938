"""Signal models. A prior draws samples, denoises, and tells the solvers and the theory what to expect."""

from cuss.priors.models import BernoulliGaussian, GaussianMixture, GroupSparse, Prior

PRIORS = {
    "bernoulli-gaussian": BernoulliGaussian,
    "group-sparse": GroupSparse,
    "gaussian-mixture": GaussianMixture,
}
"""The priors that sweep files can name."""

__all__ = ["PRIORS", "BernoulliGaussian", "GaussianMixture", "GroupSparse", "Prior"]
