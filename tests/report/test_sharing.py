"""Nothing that is shared, nor any difference between its figures, is of fewer than five people."""

import re

import numpy as np
import pandas as pd
import pytest

from cardioform.formats.tables.write import write_table
from cardioform.outcomes.stats.labels import Labels
from cardioform.report.disclosure import coarse_calibration
from cardioform.report.distributions import histograms
from cardioform.report.outcomes import evaluation_sections
from cardioform.report.section import aggregates
from cardioform.study.report import write_report
from cardioform.study.risk.evaluate import evaluate, save_evaluation
from cardioform.study.risk.options import EvaluationOptions


def people(count, seed=0):
    rng = np.random.default_rng(seed)
    sign = rng.normal(size=count)
    onset, end = rng.exponential(8 * np.exp(-sign)), rng.uniform(2, 12, count)
    return pd.DataFrame({"sign": sign, "ill": (onset < end).astype(int), "years": np.minimum(onset, end)})


def shared(tmp_path, table, **options):
    """The evaluation, its shareable section, and that section's data by block."""
    options = ({} if "target" in options else {"time": "years", "event": "ill"}) | options
    result = evaluate(table, EvaluationOptions(features="sign", folds=2, repeats=1, **options))
    save_evaluation(result, tmp_path)
    (section,) = aggregates(evaluation_sections(tmp_path / "evaluation.csv"))
    return result, section, {block.name.removeprefix("evaluation_"): block.data for block in section.blocks}


def assert_none_or_five(counts):
    counts = np.round(np.asarray(counts, float), 4)
    assert ((counts == 0) | (counts >= 5)).all(), counts


@pytest.mark.parametrize(("count", "seed"), [(90, 0), (120, 1), (300, 2)])
def test_each_step_of_a_survival_curve_is_of_five_people(tmp_path, count, seed):
    result, _, data = shared(tmp_path, people(count, seed))
    rows, shown = result.subjects, 0
    third = pd.qcut(rows["score_sign"], 3, labels=["low", "middle", "high"])
    for risk, curve in data["kaplan_meier"].groupby("risk"):
        own = rows[third == risk]
        steps = pd.crosstab(pd.cut(own["time"], [*curve["time"], np.inf]), own["event"])
        assert_none_or_five(steps)
        assert list(curve["at_risk"]) == [(own["time"] > time).sum() for time in curve["time"]]
        shown += steps[1].iloc[:-1].sum()
    assert shown >= 10
    assert_none_or_five(rows["event"].sum() - shown)


def test_thirds_of_four_people_are_not_drawn(tmp_path):
    _, _, data = shared(tmp_path, people(12).assign(ill=[0, 1] * 6))
    assert "scores" in data and "kaplan_meier" not in data


def test_each_step_of_a_roc_curve_is_of_five_people_and_no_errors_are_counted(tmp_path):
    table = people(100)
    _, _, data = shared(tmp_path, table, target="ill")
    counts = data["roc"][["false_positive_rate", "true_positive_rate"]] * table["ill"].value_counts()[[0, 1]].to_numpy()
    assert_none_or_five(np.diff(counts, axis=0, prepend=0))
    assert len(counts) > 3 and counts.iloc[-1].sum() == pytest.approx(100)
    assert list(data["scores"]) == ["Method", "AUROC"]


def test_the_text_counts_and_names_no_small_group(tmp_path):
    groups = ["MINF"] * 20 + ["DCM"] * 17 + ["HCM", "", ""]
    table = people(40).assign(group=groups, views=["sa+la"] * 3 + ["sa"] * 37)
    result, section, _ = shared(tmp_path, table, target="group", positive="MINF")
    text = " ".join([*section.text, *section.notices])
    assert "HCM" in result.outcome and "outcome missing: 2" in " ".join(result.notes) and "%" in result.warnings[0]
    assert (
        "HCM" not in text and "differ in views." in text and re.findall(r"\b\d+\b(?!-fold)", text) == ["38", "20", "5"]
    )


def test_the_hazard_ratio_of_a_rare_covariate_is_left_out(tmp_path):
    result, _, data = shared(tmp_path, people(80).assign(site=["zed"] * 2 + ["main"] * 78), covariates="site")
    assert "site_zed" in set(result.hazards["feature"]) and list(data["hazards"]["Feature"]) == ["sign"]


def test_many_scans_of_four_people_are_not_a_class(tmp_path):
    table = people(60).assign(ill=np.arange(60) < 12, who=[*np.arange(12) // 3, *range(12, 60)])
    assert shared(tmp_path, table, target="ill", person="who")[2] == {}


def test_calibration_groups_are_merged_until_neither_class_is_small():
    rng = np.random.default_rng(0)
    risk = rng.uniform(0, 0.5, 200)
    table = coarse_calibration(risk, Labels(rng.random(200) < risk, np.arange(200)), None, 5)
    assert_none_or_five([table["subjects"] * table["observed"], table["subjects"] * (1 - table["observed"])])
    assert table["subjects"].sum() == 200 and 3 <= len(table) < 10


def test_a_histogram_does_not_leave_over_a_few():
    values = pd.DataFrame({"x": [1.0] * 20 + [5.0] * 2 + [9.0] * 8})
    assert list(histograms("", "", values, True).data["subjects"]) == [20]


def test_a_cohort_in_which_all_failed_shares_no_name(make_cohort, tmp_path):
    make_cohort(tmp_path / "study", ["a-broken", "b-broken"])
    assert "-broken" not in write_report(tmp_path / "study", tmp_path / "report.html", shareable=True).read_text()


def test_a_cohort_is_counted_by_its_people(make_cohort, tmp_path):
    scans = [f"100000{person}_20209_{visit}_0" for person in range(4) for visit in (2, 3)]
    cohort = make_cohort(tmp_path / "study", [*scans, "a-broken"], ("lv_endo", "lv_epi"))
    page = write_report(cohort.folder, tmp_path / "report.html", shareable=True)
    assert (
        "On average" not in page.read_text()
        and not re.search(r"\d", (tmp_path / "report_figures/cohort_table.csv").read_text())
        and not re.search(r"</b>failed|1 failed", page.read_text())
    )
    write_table(cohort.table[:8].assign(subject=list("abcdefgh")), cohort.folder / "subjects.csv")
    page = write_report(cohort.folder, tmp_path / "report.html", shareable=True)
    assert pd.read_csv(tmp_path / "report_figures/cohort_table.csv", dtype=str)["All"][0] == "8"
    assert "</b>failed" in page.read_text()
