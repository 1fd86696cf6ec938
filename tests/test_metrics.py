import numpy as np
import pytest
from scipy import stats

from cuss import metrics
from cuss.device import select, to_host


def test_errors_by_hand(device):
    xp = select(device)
    x, estimate = xp.asarray([[3, 4j], [0, 0]], np.complex64), xp.asarray([[3, 1j], [4, 0]], np.complex64)
    assert metrics.nmse(estimate * 1e30, x * 1e30) == pytest.approx(1)
    np.testing.assert_allclose(to_host(metrics.rmse(estimate, x)), np.sqrt([4.5, 8]))
    assert metrics.error_rate(estimate != 0, x) == 0.25


@pytest.mark.parametrize("seed", range(12))
def test_best_threshold_is_as_good_as_any(seed, device):
    rng = np.random.default_rng(seed)
    scores, active = rng.integers(5, size=9).astype(np.float32), rng.random(9) < seed / 11
    threshold = metrics.best_threshold(select(device).asarray(scores), active)
    least = min(((scores > t) != active).sum() for t in range(-1, 5))
    assert ((scores > threshold) != active).sum() == least


@pytest.mark.parametrize("events", [0, 3, 20])
def test_wilson_interval_matches_scipy(events):
    expected = stats.binomtest(events, 20).proportion_ci(0.9, "wilson")
    assert metrics.wilson_interval(events, 20, 0.9) == pytest.approx(tuple(expected))


def test_probabilities_are_not_taken_for_decisions():
    with pytest.raises(ValueError, match="threshold it first"):
        metrics.error_rate([0.2, 0.9], [0, 1])
