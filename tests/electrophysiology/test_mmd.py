import numpy as np
import pytest
from scipy.spatial.distance import pdist

from cardioform.electrophysiology.mmd import discrepancy
from cardioform.errors import CardioformError


def test_the_estimate_matches_the_closed_form_for_two_gaussians():
    rng = np.random.default_rng(0)
    real, other = rng.normal(size=(400, 1)), rng.normal(1, 1, (400, 1))
    width2 = np.median(pdist(real)) ** 2
    shift = other.mean() - real.mean()
    exact = 2 * np.sqrt(width2 / (width2 + 2)) * (1 - np.exp(-(shift**2) / (2 * (width2 + 2))))
    found = discrepancy(real, other, rng)
    assert found.mmd2 == pytest.approx(exact, rel=0.15)
    assert found.mmd2_half_size == pytest.approx(found.mmd2, rel=0.05)
    assert found.p_value == 0.001
    assert abs(found.mmd2_halves) < 0.001 < found.mmd2_halves_p95 < 0.02


def test_alike_populations_give_no_bias_and_uniform_p_values():
    rng = np.random.default_rng(1)
    found = [discrepancy(rng.normal(size=(12, 5)), rng.normal(size=(8, 5)), rng) for _ in range(100)]
    assert abs(np.mean([one.mmd2 for one in found])) < 0.01
    assert np.quantile([one.p_value for one in found], [0.1, 0.5, 0.9]) == pytest.approx([0.1, 0.5, 0.9], abs=0.12)


def test_too_few_subjects_are_refused():
    with pytest.raises(CardioformError, match="at least 4"):
        discrepancy(np.eye(3), np.eye(3), np.random.default_rng(0))
