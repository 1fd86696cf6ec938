"""Signal models. A prior draws samples, denoises, and tells the solvers and the theory what to expect."""

from cuss.priors.models import BernoulliGaussian, GaussianMixture, GroupSparse, Prior

__all__ = ["BernoulliGaussian", "GaussianMixture", "GroupSparse", "Prior"]
