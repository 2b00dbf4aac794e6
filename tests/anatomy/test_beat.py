import numpy as np
import pytest
from hypothesis import given, strategies as st

from cardioform.anatomy.beat import contraction, gaps, lags, smoothed


def course(count, end=1.0):
    """Ejection, early filling, diastasis and the atrial kick, as far as `end` of the cycle."""
    knots = np.interp(np.arange(400) / 400, [0.03, 0.33, 0.4, 0.6, 0.85, 0.98], [0, 1, 1, 0.25, 0.25, 0])
    return np.convolve(np.tile(knots, 3), np.hanning(25) / 12, "same")[
        400 + (np.arange(count) * 400 * end / count).astype(int)
    ]


def test_smoothing_removes_noise_and_keeps_diastasis_and_the_kick():
    true = 150 - 90 * course(30)
    noisy = true[:, None] + np.random.default_rng(0).normal(0, 4, (30, 200))
    found = smoothed(noisy, course(30))
    assert (found - true[:, None]).std() < 0.65 * 4
    mean = found.mean(axis=1)
    assert np.ptp(mean) == pytest.approx(np.ptp(true), rel=0.04)
    assert np.ptp(mean[20:25]) < 3
    assert mean[0] - mean[22] == pytest.approx(true[0] - true[22], abs=3)


def test_the_ends_of_a_cine_that_omits_late_diastole_do_not_meet():
    short = course(24, end=0.8)
    assert np.flatnonzero(gaps(short)).tolist() == [0]
    assert not gaps(course(24)).any()
    found = smoothed(150 - 90 * short, short)
    assert found[0] - found[-1] == pytest.approx(90 * (short[-1] - short[0]), abs=2)


@given(st.integers(8, 50), st.integers(0, 49), st.sampled_from([0.8, 1.0]))
def test_it_does_not_matter_which_frame_is_first(count, shift, end):
    values = course(count, end) + np.random.default_rng(count).normal(0, 0.05, count)
    rolled = smoothed(np.roll(values, shift), np.roll(course(count, end), shift))
    np.testing.assert_allclose(rolled, np.roll(smoothed(values, course(count, end)), shift), atol=1e-6)


def test_a_basal_slice_that_comes_and_goes_leaves_the_course_alone():
    areas = np.outer(1 - 0.5 * course(20), [5, 12, 18, 20, 20, 19])
    areas[5:9, -1] = 0
    np.testing.assert_allclose(contraction(areas), course(20), atol=0.02)


def test_a_late_slice_is_found_and_an_aneurysm_is_not():
    areas = np.outer(1 - 0.5 * course(20), [10, 14, 18, 20, 20, 19.0])
    areas[:, 0] = 10 + course(20)
    assert lags(areas) == {}
    areas[:, 3] = np.roll(areas[:, 3], 8)
    assert lags(areas) == {3: 8}
