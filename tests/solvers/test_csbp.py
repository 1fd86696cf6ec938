import itertools

import numpy as np
import pytest
from scipy import sparse

from cuss.matrices.protograph import Protograph
from cuss.priors import BernoulliGaussian, GaussianMixture, GroupSparse
from cuss.solvers.csbp import csbp, solver
from cuss.solvers.result import Status

KINDS = ["density", "gaussian"]
# It has an empty row and an empty column, and stays a tree with groups of two.
TREE = np.array([[1, 0, -0.6, 0, 0.8, 0, 0, 0], [0] * 8, [0, 0, 0, 0, -1.3, 0, 0.5, 0], [0, 0.7] + [0] * 6])
PRIORS = {
    "two Gaussians": GaussianMixture([0.7, 0.3], [0.04, 4]),
    "a point mass and two Gaussians": GaussianMixture([0.5, 0.3, 0.2], [0, 0.3, 4]),
    "per entry": BernoulliGaussian([0.2, 0.5, 0.9, 0.3, 0.4, 0, 1, 0.1], [1, 4, 0.5, 2, 3, 1, 2, 1]),
    "groups": GroupSparse(2, 0.4, 0.8, 2),
}


def enumerated(H, y, prior, noise_var):
    """The posterior's mean, variance and activity, by a sum over every entry's component."""
    n = H.shape[1]
    law = prior.mixture(n)
    K = len(law.variances)
    labels = np.array(list(itertools.product(range(K), repeat=n)))
    chances = np.broadcast_to(np.exp(law.log_weights[..., 0]), (K, n))[labels, range(n)]
    s = np.broadcast_to(law.variances[..., 0], (K, n))[labels, range(n)]
    groups = (len(labels), -1, law.group_size)
    silent = ~labels.reshape(groups).any(axis=2)
    weight = (law.p_group * chances.reshape(groups).prod(axis=2) + (1 - law.p_group) * silent).prod(axis=1)
    inverse = np.linalg.inv((H * s[:, None]) @ H.T + noise_var * np.eye(len(H)))
    weight *= np.sqrt(np.linalg.det(inverse)) * np.exp(-(inverse @ y @ y) / 2)
    weight /= weight.sum()
    means = s * (inverse @ y @ H)
    variances = s - s**2 * np.einsum("ij,cik,kj->cj", H, inverse, H)
    mean = weight @ means
    return mean, weight @ (variances + means**2) - mean**2, weight @ (labels > 0)


def assert_posterior(result, expected, atol):
    assert result.converged
    np.testing.assert_allclose([result.x, result.variance, result.activity], expected, atol=atol)


@pytest.mark.parametrize("H", [TREE, np.sign(TREE)], ids=["real", "signs"])
@pytest.mark.parametrize("prior", PRIORS.values(), ids=PRIORS)
def test_densities_are_exact_on_a_tree(H, prior, device):
    y = np.array([1.7, 0.1, -0.9, 0.6])
    assert_posterior(csbp(H, y, prior, 0.05, device=device), enumerated(H, y, prior, 0.05), 5e-3)


@pytest.mark.parametrize(("name", "noise_var"), [("two Gaussians", 0), ("per entry", 0), ("groups", 400)])
def test_a_tree_without_noise_or_drowned_in_it(name, noise_var, device):
    y = np.array([1.7, 0, -0.9, 0.6]) * (1 + noise_var**0.5)
    expected = enumerated(TREE, y, PRIORS[name], noise_var + 1e-8)
    assert_posterior(csbp(TREE, y, PRIORS[name], noise_var, device=device), expected, 0.02)


@pytest.mark.parametrize("prior", PRIORS.values(), ids=PRIORS)
def test_gaussians_are_exact_when_each_check_has_one_variable(prior, device):
    H, y = np.diag([1, -2, 0.5, 0, 1, 3, 1, 1]), np.linspace(-1, 2, 8)
    result = csbp(H, y, prior, 0.3, "gaussian", tol=1e-8, device=device)
    assert_posterior(result, enumerated(H, y, prior, 0.3), 1e-6)


@pytest.mark.parametrize("messages", KINDS)
def test_the_back_ends_agree_on_a_loopy_graph(messages, cuda):
    H, prior = Protograph.regular(3, 6).lift(10, seed=0, entries="continuous"), BernoulliGaussian(0.15)
    y = prior.sample((3, 20), seed=1) @ H.T
    cpu, gpu = (csbp(H, y, prior, [0.01, 0.1, 1], messages, points=64, device=d) for d in ("cpu", "cuda"))
    np.testing.assert_allclose(gpu.x, cpu.x, atol=2e-3)
    assert abs(gpu.iterations - cpu.iterations).max() <= 1


@pytest.mark.parametrize("messages", KINDS)
@pytest.mark.parametrize("entries", ["signs", "continuous", "ones"])
def test_noiseless_signals_come_out_far_below_the_grid(entries, messages):
    H = Protograph.regular(4, 8).lift(100, seed=0, entries=entries.replace("ones", "signs"))
    H, prior = abs(H) if entries == "ones" else H, BernoulliGaussian(0.1)
    x = prior.sample(200, seed=1)
    result = csbp(H, H @ x, prior, messages=messages)
    assert result.converged
    np.testing.assert_allclose(result.x, x, atol=1e-9)
    np.testing.assert_array_equal(result.activity > 0.5, x != 0)


def test_refining_on_the_gpu(cuda):
    H, x = Protograph.regular(3, 6).lift(10, seed=0), 1.234 * np.eye(20)[3]
    result = csbp(H, [H @ x, 0 * H @ x], BernoulliGaussian(0.1), points=64, device="cuda")
    np.testing.assert_allclose(result.x, [x, 0 * x], atol=1e-9)


@pytest.mark.parametrize("messages", KINDS)
def test_the_papers_model(messages):
    H, prior = Protograph.regular(7, 14).lift(504, seed=0), GaussianMixture([0.9, 0.1], [0.25, 100])
    x = prior.sample(1008, seed=1)
    result = csbp(H, H @ x, prior, messages=messages, max_iter=30)
    assert np.sqrt([np.mean((result.x - x) ** 2), result.variance.mean()]) == pytest.approx(0.423, rel=0.1)


@pytest.mark.parametrize("messages", KINDS)
def test_units_and_neighbours_do_not_matter(messages):
    y, columns = np.array([[1.7, 0.1, -0.9, 0.6], [30, 0, 2, 1]]), np.logspace(-6, 6, 8)
    alone = csbp(TREE, y[0], BernoulliGaussian(0.3), 0.05, messages)
    scaled = csbp(TREE * columns * 1e12, y * 1e12, BernoulliGaussian(0.3, columns**-2), 0.05e24, messages)
    np.testing.assert_allclose(scaled.x[0] * columns, alone.x, atol=1e-5)


@pytest.mark.parametrize("messages", KINDS)
def test_contradictory_measurements_do_not_converge(messages):
    assert csbp([[1], [1]], [1, -1], BernoulliGaussian(1), messages=messages).status != Status.CONVERGED


@pytest.mark.parametrize("messages", KINDS)
def test_an_empty_matrix_leaves_the_prior(messages, device):
    result = csbp(
        sparse.csr_array((2, 3)), np.zeros(2), BernoulliGaussian(0.25, 2), 0, messages, device=device
    )
    assert_posterior(result, np.outer([0, 0.5, 0.25], np.ones(3)), 1e-3)
    assert csbp(TREE, np.zeros((0, 4)), PRIORS["groups"], 0, messages, device=device).x.shape == (0, 8)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"H": TREE * 1j}, "H is complex"),
        ({"y": np.ones(4, complex)}, "y is complex"),
        ({"prior": None}, "prior is None"),
        ({"messages": "grid"}, "messages is 'grid'"),
        ({"points": 100}, "power of two"),
        ({"noise_var": -1}, "noise_var is -1"),
        ({"points": 1 << 16}, "messages need .* GB .*'gaussian'"),
    ],
)
def test_refusals(change, message, monkeypatch):
    monkeypatch.setattr(solver, "_host_bytes", lambda: 1e6)
    with pytest.raises(ValueError, match=message):
        csbp(**{"H": TREE, "y": np.ones(4), "prior": PRIORS["groups"]} | change)
