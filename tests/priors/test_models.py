import itertools

import numpy as np
import pytest
from scipy import integrate, special, stats

from cuss.device import to_host
from cuss.priors import BernoulliGaussian, GaussianMixture, GroupSparse


def gaussian_moments(r, v, variance):
    """∫ (1, x, |x|²) p(x) p(r | x) dx for one Gaussian or a point mass, by quadrature over each real part."""
    parts = [r.real, r.imag] if np.iscomplexobj(r) else [r]
    noise = stats.norm(0, np.sqrt(v / len(parts)))
    if variance == 0:
        return np.array([noise.pdf(parts).prod(), 0, 0])
    grid = np.linspace(-20, 20, 40001)
    weights = [stats.norm.pdf(grid, 0, np.sqrt(variance / len(parts))) * noise.pdf(p - grid) for p in parts]
    mass, first, second = (integrate.trapezoid(weights * grid**k, grid) for k in range(3))
    return mass.prod() * np.array([1, (first / mass) @ [1, 1j][: len(parts)], (second / mass).sum()])


def integrated(r, v, variances, probability):
    """The posterior of a short signal, from the `probability` of each assignment of components to entries."""
    moments = np.array([[gaussian_moments(entry, v, s) for s in variances] for entry in r], complex)
    total, sums = 0, 0
    for labels in itertools.product(range(len(variances)), repeat=len(r)):
        mass, first, second = moments[range(len(r)), labels].T
        weight = probability(np.array(labels)) * mass.prod().real
        total += weight
        sums += weight * np.array([first / mass, second / mass, np.array(labels) > 0])
    mean, power, activity = sums / total
    return mean, (power - abs(mean) ** 2).real, activity.real


def grouped(p_group, p_member):
    return lambda k: p_group * np.where(k, p_member, 1 - p_member).prod() + (1 - p_group) * (not k.any())


RATES = np.array([0.01, 0.3, 1.0])
MODELS = {
    "bernoulli": (BernoulliGaussian(0.1, 2), [0, 2], lambda k: np.where(k, 0.1, 0.9).prod()),
    "per-entry": (BernoulliGaussian(RATES), [0, 1], lambda k: np.where(k, RATES, 1 - RATES).prod()),
    "groups": (GroupSparse(3, 0.2), [0, 1], grouped(0.2, 1)),
    "members": (GroupSparse(3, 0.2, 0.7, 2), [0, 2], grouped(0.2, 0.7)),
    "two": (GaussianMixture([0.1, 0.9], [4, 0.25]), [0.25, 4], lambda k: np.take([0.9, 0.1], k).prod()),
    "three": (
        GaussianMixture([0.6, 0.3, 0.1], [0, 1, 4]),
        [0, 1, 4],
        lambda k: np.take([0.6, 0.3, 0.1], k).prod(),
    ),
}


@pytest.mark.parametrize("r", [np.array([0.1, -0.9, 1.4]), np.array([0.1j, 0.3 - 0.9j, -1 + 1j])])
@pytest.mark.parametrize("name", MODELS)
def test_denoiser_matches_numerical_integration(name, r):
    prior, variances, probability = MODELS[name]
    np.testing.assert_allclose(prior.denoise(r, 0.3), integrated(r, 0.3, variances, probability), atol=1e-8)


@pytest.mark.parametrize("name", ["bernoulli", "members", "three"])
@pytest.mark.parametrize(("dtype", "v"), [("complex64", 1e-14), ("complex128", 1e-30)])
def test_denoiser_keeps_its_digits_when_the_noise_is_tiny(name, dtype, v):
    r = np.array([0, 3, 1], dtype)
    mean, variance, activity = MODELS[name][0].denoise(r, v)
    np.testing.assert_allclose([mean, variance / v, activity], [r, [0, 1, 1], [0, 1, 1]], atol=1e-5)


@pytest.mark.parametrize("name", MODELS)
def test_samples_follow_the_law(name):
    prior, variances, probability = MODELS[name]
    x, active = prior.sample_with_support((100_000, 3), "complex128", seed=0)
    patterns, power = np.zeros(8), 0
    for labels in map(np.array, itertools.product(range(len(variances)), repeat=3)):
        patterns[(labels > 0) @ [1, 2, 4]] += probability(labels)
        power += probability(labels) * np.take(variances, labels)
    np.testing.assert_allclose(np.bincount(active @ [1, 2, 4], minlength=8) / len(x), patterns, atol=0.005)
    np.testing.assert_allclose((abs(x) ** 2).mean(axis=0), power, rtol=0.05, atol=0.002)
    assert variances[0] or np.array_equal(x != 0, active)


def test_values_are_normal():
    values = BernoulliGaussian(1).sample(100_001, seed=3)
    assert stats.kstest(values, special.ndtr).pvalue > 0.01
    assert abs(np.corrcoef(values[1:], values[:-1])[0, 1]) < 0.01


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64", "complex128"])
@pytest.mark.parametrize("name", ["members", "three"])
def test_a_signal_is_the_same_on_any_device_in_any_batch_and_precision(name, dtype, device):
    prior = MODELS[name][0]
    whole = prior.sample((30, 21), np.result_type(dtype, float), seed=5, device="numpy")
    part = prior.sample((2, 5, 21), dtype, seed=5, first=17, device=device)
    assert part.dtype == dtype
    np.testing.assert_allclose(to_host(part).reshape(10, 21), whole[17:27], atol=1e-5)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: BernoulliGaussian(1.5), "p is 1.5"),
        (lambda: BernoulliGaussian(0.1, -1), "variance is -1"),
        (lambda: BernoulliGaussian([0.1] * 2, [1] * 3), "must agree"),
        (lambda: BernoulliGaussian("0.1"), "must hold numbers"),
        (lambda: GroupSparse(2.5, 0.1), "group_size is 2.5"),
        (lambda: GaussianMixture([0.5, 0.4], [0, 1]), "add up to 0.9"),
        (lambda: BernoulliGaussian(0.1).sample(4, "int32"), "dtype is 'int32'"),
        (lambda: BernoulliGaussian(0.1).sample(4, seed=-1), "seed is -1"),
        (lambda: BernoulliGaussian(0.1).sample((-1, 4)), "shape is -1"),
    ],
)
def test_bad_parameters_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()
