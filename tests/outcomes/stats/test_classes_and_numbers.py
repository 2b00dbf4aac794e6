import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from lifelines import CoxPHFitter
from scipy.special import expit, softmax
from sklearn import metrics as peer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression, Ridge

from cardioform.outcomes.stats.agreement import class_metrics, confusion, number_metrics
from cardioform.outcomes.stats.comparison import cross_validate
from cardioform.outcomes.stats.folds import balance, folds, hold_out
from cardioform.outcomes.stats.labels import Labels
from cardioform.outcomes.stats.ratios import ratios
from cardioform.outcomes.stats.regression import regress, regress_subgroups
from cardioform.outcomes.stats.shrunk import discriminant, multinomial, ridge_regression


def of_values(values, classes=(), person=None):
    return Labels.of_values(np.asarray(values), np.arange(len(values)) if person is None else person, tuple(classes))


def clusters(count=90, seed=0):
    rng = np.random.default_rng(seed)
    place = rng.choice(3, count, p=[0.5, 0.3, 0.2])
    x = (rng.normal(size=(count, 6)) + np.eye(6)[place]) @ rng.normal(size=(6, 6))
    return (x - x.mean(axis=0)) / x.std(axis=0), place


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (discriminant, LinearDiscriminantAnalysis("lsqr", shrinkage="auto")),
        (lambda *data: multinomial(*data, ridge=1), LogisticRegression(tol=1e-10, max_iter=1000)),
    ],
)
def test_the_classifiers_equal_scikit_learns(ours, theirs):
    x, place = clusters()
    coefficients, intercepts = ours(x, place, 3)
    assert softmax(x @ coefficients + intercepts, axis=1) == pytest.approx(
        theirs.fit(x, place).predict_proba(x), abs=1e-3
    )


def test_a_class_that_a_fold_lacks_is_never_predicted():
    x, place = clusters()
    features = pd.DataFrame(x).add_prefix("x")
    probabilities = regress(features, of_values(place + (place > 0), "abcd"))(features)
    assert not probabilities[:, 1].any()
    assert probabilities[:, [0, 2, 3]] == pytest.approx(regress(features, of_values(place, "abc"))(features))
    assert regress(features[[]], of_values(place, "abc"))(features)[0] == pytest.approx(np.bincount(place) / 90)


def test_the_ridge_is_near_the_best_of_scikit_learns_on_new_subjects():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(4060, 30))
    x = (x - x[:60].mean(axis=0)) / x[:60].std(axis=0)
    values = 500 + 100 * (x @ rng.normal(0, 0.2, 30) + rng.normal(size=len(x)))
    slopes, intercept = ridge_regression(x[:60], values[:60])
    theirs = [
        Ridge(alpha).fit(x[:60], values[:60]).score(x[60:], values[60:]) for alpha in np.geomspace(0.01, 1000, 20)
    ]
    assert peer.r2_score(values[60:], x[60:] @ slopes + intercept) > max(theirs) - 0.03 > theirs[0]


def test_the_metrics_equal_scikit_learns():
    x, place = clusters()
    probabilities, labels = softmax(x[:, :3], axis=1), of_values(place, "abc")
    called = probabilities.argmax(axis=1)
    assert [each.value for each in class_metrics(probabilities, labels).values()] == pytest.approx(
        [
            peer.accuracy_score(place, called),
            peer.balanced_accuracy_score(place, called),
            peer.roc_auc_score(place, probabilities, multi_class="ovr"),
        ]
    )
    assert list(confusion(probabilities[None], labels)["subjects"]) == list(peer.confusion_matrix(place, called).flat)
    true, predicted = x[:, 0], x[:, 0] + x[:, 1] / 2 + 0.3
    theirs = [
        score(true, predicted) for score in (peer.r2_score, peer.mean_absolute_error, peer.root_mean_squared_error)
    ]
    limits = 0.3 + np.array([0, -1.96, 1.96]) * np.std(predicted - true, ddof=1)
    ours = [each.value for each in number_metrics(predicted, of_values(true)).values()]
    assert ours == pytest.approx([*theirs, *limits], abs=1e-4)


def test_the_intervals_of_a_number_cover_the_true_values():
    rng, covered = np.random.default_rng(0), []
    truth = [1 - 1 / 5, np.sqrt(2 / np.pi), 1, 0, -1.96, 1.96]
    for _ in range(300):
        predicted = rng.normal(0, 2, 80)
        estimates = number_metrics(predicted, of_values(predicted + rng.normal(size=80))).values()
        covered.append(
            [each.interval[0] <= true <= each.interval[1] for each, true in zip(estimates, truth, strict=True)]
        )
    assert (np.abs(np.mean(covered, axis=0) - 0.95) < 0.035).all()


@pytest.mark.parametrize("scans", [1, 2])
@pytest.mark.parametrize(
    ("kind", "column"), [("binary", "odds_ratio"), ("number", "slope"), ("survival", "hazard_ratio")]
)
def test_ratios_are_for_one_unit_and_equal_the_peers(kind, column, scans):
    rng, person = np.random.default_rng(0), np.arange(300) // scans
    x = pd.DataFrame({"age": rng.normal(60, 8, 300)[person], "male": rng.integers(2, size=300)[person]})
    signal = 0.05 * (x["age"].to_numpy() - 60) + 0.7 * x["male"].to_numpy() + rng.normal(size=300)[person]
    robust = {"cov_type": "cluster", "cov_kwds": {"groups": person}} if scans > 1 else {}
    if kind == "survival":
        labels = Labels(rng.random(300) < 0.8, person, rng.exponential(np.exp(-signal)))
        data = x.assign(time=labels.time, event=labels.event, **({"who": person} if robust else {}))
        fit = CoxPHFitter().fit(data, "time", "event", cluster_col="who" if robust else None)
        theirs = np.exp(np.column_stack([fit.params_, fit.confidence_intervals_]))
    elif kind == "binary":
        labels = Labels(rng.random(300) < expit(signal), person)
        fit = sm.Logit(labels.event, sm.add_constant(x)).fit(disp=0, **robust)
        theirs = np.exp(np.column_stack([fit.params, fit.conf_int()])[1:])
    else:
        labels = of_values(signal + rng.normal(size=300), person=person)
        fit = sm.OLS(labels.value, sm.add_constant(x)).fit(use_t=True, **robust)
        theirs = np.column_stack([fit.params, fit.conf_int()])[1:]
    ours = ratios(x, labels)[[column, f"{column}_low", f"{column}_high"]].to_numpy()
    assert ours == pytest.approx(theirs, rel=1e-4 if scans == 1 else 0.01)  # They differ in small-sample factors.


def test_an_odds_ratio_that_nothing_bounds_is_absent():
    rng = np.random.default_rng(0)
    x = pd.DataFrame({"age": rng.normal(size=100), "rare": np.arange(100) < 6})
    table = ratios(x, Labels((rng.random(100) < 0.4) | x["rare"].to_numpy(), np.arange(100)))
    assert list(table["odds_ratio"].isna()) == list(table["p"].isna()) == [False, True]


def test_cases_between_two_kinds_of_control_are_found_by_subgroup():
    rng, subgroup = np.random.default_rng(0), np.arange(3000) % 3
    x = pd.DataFrame({"ef": rng.normal(2.0 * subgroup)})
    labels = Labels(subgroup == 1, np.arange(3000), subgroup=subgroup)
    at = pd.DataFrame({"ef": [0.5, 2, 3.5]})
    density = np.exp(-((at.to_numpy() - [0, 2, 4]) ** 2) / 2)
    risk = expit(regress_subgroups(x, labels)(at) + labels.log_odds)
    assert risk == pytest.approx(density[:, 1] / density.sum(axis=1), abs=0.03)
    assert np.abs(regress(x, labels)(at)).max() < 0.05


@pytest.mark.parametrize("seed", range(3))
def test_splits_share_out_each_class_and_the_range_of_a_number(seed):
    rng = np.random.default_rng(seed)
    person = rng.integers(100, size=160)
    labels, numbers = of_values(person % 7 // 3, "abc", person), of_values(person**2, person=person)
    tests = folds(labels, 4, rng)
    assert (np.ptp([labels[test].people_by_class for test in tests], axis=0) <= 1).all()
    assert set(labels[balance(labels, rng)].people_by_class) == {labels.people_by_class.min()}
    for test in (*tests, *folds(numbers, 4, rng), hold_out(numbers, 0.25, rng)):
        assert not set(person[test]) & set(person[~test])
    assert all(abs(np.unique(person[test]).mean() - np.unique(person).mean()) < 5 for test in folds(numbers, 4, rng))


def test_a_person_scanned_at_two_sites_does_not_train_the_test_of_either():
    person = np.array([0, 1, 2, 3, 3, 4, 5, 6])

    def remember(features, labels, seed):
        return lambda rows: np.isin(person[rows.index], labels.person).astype(float)

    sites = [np.arange(8) < 4, np.arange(8) >= 4]
    assert not cross_validate(
        remember, pd.DataFrame(index=range(8)), of_values(person, (), person), [sites], 0
    ).scores.any()
