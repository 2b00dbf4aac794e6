import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, strategies as st
from scipy import ndimage, stats

from cardioform.outcomes.stats.linear import Design, fit
from cardioform.outcomes.stats.permutation import _among, paired_test, permute, shuffled_t
from cardioform.outcomes.stats.tfce import Graph, enhance, raise_to_largest


def sample(seed, scans=40, columns=5):
    rng = np.random.default_rng(seed)
    covariates = rng.normal([60, 0], [8, 1e-3], (scans, 2))
    target = 0.1 * covariates[:, 0] + rng.normal(size=scans)
    return rng, target, covariates, 50 + covariates[:, :1] + 0.3 * target[:, None] + rng.normal(size=(scans, columns))


def assert_equals_statsmodels(effects, column, y, x):
    peer = sm.OLS(y, x).fit()
    ours = [each[column] for each in (effects.effect, effects.t, effects.p, *effects.interval, effects.spare)]
    assert ours == pytest.approx([peer.params[0], peer.tvalues[0], peer.pvalues[0], *peer.conf_int()[0], peer.df_resid])


@given(st.integers(0, 1000))
def test_each_column_equals_statsmodels_on_the_scans_that_have_it(seed):
    rng, target, covariates, values = sample(seed)
    values[:, 1:][rng.random((40, 4)) < 0.2] = np.nan
    effects, _ = fit(Design(target, covariates, np.arange(40)), values)
    for column, y in enumerate(values.T):
        x = np.column_stack([target, covariates, np.ones(40)])
        assert_equals_statsmodels(effects, column, y[~np.isnan(y)], x[~np.isnan(y)])


def test_a_persons_scans_are_averaged_or_if_paired_get_an_intercept():
    rng, target, covariates, values = sample(0)
    people = np.unique(rng.integers(18, size=40), return_inverse=True)[1]
    x = np.column_stack([target, covariates])
    means = pd.DataFrame(np.column_stack([values[:, 0], x, np.ones(40)])).groupby(people).mean().to_numpy()
    for paired, y, columns in (
        (False, means[:, 0], means[:, 1:]),
        (True, values[:, 0], np.column_stack([x, pd.get_dummies(people).to_numpy(float)])),
    ):
        design = Design(target, covariates, people, paired)
        effects, _ = fit(design, values)
        assert_equals_statsmodels(effects, 0, y, columns)
        assert design.effect_weights() @ values == pytest.approx(effects.effect)


def test_what_a_column_cannot_give_is_nan():
    _, target, covariates, values = sample(1)
    values[:, 0], values[:, 1], values[:, 2], values[4:, 3] = 0.1, covariates[:, 0], 2 * target, np.nan
    [tested] = permute([(Design(target, covariates, np.arange(40)), values, None)], 99)
    assert np.isnan(tested.t).tolist() == np.isnan(tested.corrected).tolist() == [True] * 4 + [False]


@pytest.mark.parametrize(("adjusted", "shuffled", "tolerance"), [(2, False, 1e-4), (0, True, 1e-4), (2, True, 0.05)])
def test_a_shuffle_is_freedman_and_lanes_with_the_sandwich_error(adjusted, shuffled, tolerance):
    rng, target, covariates, values = sample(2, scans=200)
    nuisance = np.column_stack([np.ones(200), covariates[:, :adjusted]])
    order, reduced = rng.permutation(200) if shuffled else np.arange(200), sm.OLS(values[:, 0], nuisance).fit()
    y = reduced.fittedvalues + reduced.resid[np.argsort(order)]
    [part] = fit(Design(target, covariates[:, :adjusted], np.arange(200)), values)[1]
    expected = sm.OLS(y, np.column_stack([target, nuisance])).fit(cov_type="HC1").tvalues[0]
    assert shuffled_t(part, order[None])[0, 0] == pytest.approx(expected, rel=tolerance)


def test_a_small_group_that_only_varies_more_is_seldom_found():
    rng, ill, ordinary, corrected = np.random.default_rng(0), np.arange(200) < 30, [], []
    for run in range(200):
        values = rng.normal(size=(200, 1)) * np.where(ill, 3, 1)[:, None]
        [tested] = permute([(Design(1.0 * ill, np.empty((200, 0)), np.arange(200)), values, None)], 99, run)
        ordinary.append(tested.p[0] <= 0.05)
        corrected.append(tested.corrected[0] <= 0.05)
    assert np.mean(ordinary) > 0.2 and np.mean(corrected) < 0.09


def test_shuffles_of_some_people_are_all_equally_likely():
    shuffles = np.random.default_rng(0).permuted(np.tile(np.arange(7), (6000, 1)), axis=1)
    orders, counts = np.unique(_among(shuffles, np.array([5, 0, 3])), axis=0, return_counts=True)
    assert (np.sort(orders, axis=1) == [0, 1, 2]).all() and len(orders) == 6
    assert stats.chisquare(counts).pvalue > 0.01


def test_small_samples_give_scipys_exact_p_values():
    a, b = np.array([1.0, 2.5, 3, 4.2, 2.2, 0.3]), np.array([3.1, 5, 4.4, 4.0, 6.5, 3.3])
    design = Design(np.repeat([0.0, 1], 6), np.empty((12, 0)), np.arange(12))
    [tested] = permute([(design, np.r_[a, b][:, None], None)], 20_000)
    exact = stats.permutation_test((a, b), lambda x, y: x.mean() - y.mean()).pvalue
    assert tested.corrected[0] == pytest.approx(exact, abs=0.003)
    exact = stats.permutation_test((a, b), lambda x, y: (x - y).mean(), permutation_type="samples").pvalue
    paired = paired_test(np.r_[a, 1], np.r_[b, np.nan])
    assert paired["pairs"] == 6 and paired["p_value"] == pytest.approx(exact, abs=0.008)
    assert (paired["difference_low"], paired["difference_high"]) == pytest.approx(
        stats.ttest_rel(b, a).confidence_interval()
    )


def test_pairs_that_are_equal_too_few_or_curves():
    rng = np.random.default_rng(0)
    first = rng.normal(0, 10, (20, 30))
    assert paired_test(first, first)["p_value"] == 1
    assert paired_test(first[:8, 0], first[:8, 0] + 2)["p_value"] == 2 / 2**8
    assert paired_test(first[:3, 0], first[:3, 0] + 2) == {"pairs": 3, "mean_difference": pytest.approx(2)}
    second = first + rng.normal(size=first.shape)
    assert paired_test(first, second)["p_value"] > 0.05
    second[:, 7] += 2
    found = paired_test(first, second)
    assert found["p_value"] < 0.001 and found["difference_low"] < 2 < found["difference_high"]


@pytest.mark.parametrize("kind", ["confounded", "repeated", "paired", "gaps"])
def test_null_runs_find_something_one_time_in_twenty(kind):
    rng, found, runs = np.random.default_rng(0), 0, 400
    people = np.arange(48) if kind in ("confounded", "gaps") else np.repeat(np.arange(24), [1, 2, 3] * 8)
    for run in range(runs):
        age, own = rng.normal(size=48), rng.normal(size=(48, 12))[people] + 0.3 * rng.normal(size=(48, 12))
        age = age if kind == "paired" else age[people]
        target = age + (rng.normal(size=48) if kind == "paired" else rng.normal(size=48)[people])
        values = ndimage.gaussian_filter1d(own, 1, axis=1) + 2 * age[:, None]
        if kind == "gaps":
            values[:10, 6:] = np.nan
        design = Design(target, age[:, None], people, kind == "paired")
        halves = permute([(design, half, None) for half in np.hsplit(values, 2)], 99, run)
        found += min(half.corrected.min() for half in halves) <= 0.05
    assert 0.025 <= found / runs <= 0.075


def test_enhancement_equals_the_sum_over_many_thresholds():
    rng = np.random.default_rng(0)
    t, areas = 8 * ndimage.gaussian_filter(rng.normal(size=(12, 15)), 1), rng.uniform(0.5, 2, (12, 15))
    t[3, 4], t[6, 6:9] = np.nan, 1.5
    index = np.arange(t.size).reshape(t.shape)
    edges = np.vstack([np.column_stack([i[:-1].ravel(), i[1:].ravel()]) for i in (index, index.T)])
    expected, step = np.zeros(t.shape), 0.002
    for height in np.arange(step / 2, np.nanmax(np.abs(t)), step):
        for above in (t > height, t < -height):
            labels = ndimage.label(above)[0]
            expected += above * np.sqrt(np.bincount(labels.ravel(), areas.ravel()))[labels] * height**2 * step
    scores = enhance(t.reshape(1, -1), Graph.of(edges, areas.ravel()))
    np.testing.assert_allclose(scores.reshape(t.shape), expected, rtol=0.01, atol=0.01)


@given(st.integers(0, 1000))
def test_the_bound_rules_out_no_map_that_has_the_largest_score(seed):
    rng = np.random.default_rng(seed)
    t = ndimage.gaussian_filter1d(rng.normal(size=(50, 40)), rng.uniform(0.1, 30), axis=1).astype(np.float32)
    graph = Graph.of(np.column_stack([np.arange(39), np.arange(1, 40)]), rng.uniform(0, 2, 40))
    scores = enhance(t, graph).max(axis=1)
    largest = scores * rng.choice([0, 0.999, 1.001, 9], 50)
    expected = np.maximum(largest, scores)
    raise_to_largest(largest, t, graph)
    assert (largest == expected).all()
