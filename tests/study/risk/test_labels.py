import numpy as np
import pandas as pd
import pytest

from cardioform.errors import CardioformError
from cardioform.formats.tables.key import KEY_COLUMNS, write_key
from cardioform.runner.execution import Execution
from cardioform.study.risk.labels import label, open_labelled
from cardioform.study.risk.options import Outcome
from cardioform.study.risk.subjects import open_roster


def read(values, column="y", covariates=None, where=None, more=None, **outcome):
    table = pd.DataFrame({"subject": [f"s{n}" for n in range(len(values))], column: values, **(more or {})})
    return open_labelled(table, Outcome(target=column, **outcome), Execution(where=where), covariates)


@pytest.mark.parametrize(
    ("values", "options", "kind", "classes"),
    [
        (["yes", "No", "pending"] * 6, {}, "binary", ("No", "yes")),
        (["DCM", "nor", "HCM", "NOR", "dcm ", "pending"] * 6, {}, "classes", ("nor", "DCM", "HCM")),
        ([10, 2, 1] * 6, {"kind": "classes"}, "classes", ("1", "2", "10")),
        ([0, 1, 2] * 6, {"kind": "number"}, "number", ()),
        ([*np.arange(20) / 3, "not done"], {}, "number", ()),
        (list(range(40, 70)) * 3, {}, "number", ()),
    ],
)
def test_the_kind_of_outcome_is_found(values, options, kind, classes):
    labelled = read(values, **options)
    assert (labelled.kind, labelled.classes) == (kind, classes)
    assert list(labelled.excluded == "outcome missing") == [value in ("pending", "not done") for value in values]


@pytest.mark.parametrize(
    ("values", "options", "cause"),
    [
        ([0, 1] * 10 + [9], {}, "holds 9, which may be a code"),
        ([0, 1, 9] * 10, {"kind": "classes"}, "holds 9, which may be a code"),
        ([0, 1, 2, -99] * 10, {"kind": "number"}, "holds -99, which may be a code"),
        ([*range(40, 70), 999], {}, "holds 999, which may be a code"),
        ([0, 1, 2] * 10, {}, "--kind classes or --kind number"),
        ([-1, 0, 1] * 10, {}, "--kind classes or --kind number"),
        ([1.5, 3.0, 7.0] * 10, {}, "--kind classes or --kind number"),
        (["MI", "no MI", "ausstehend"] * 10, {}, "--kind classes,"),
        (["MI", "NOR", "possible MI"] * 10, {}, "--kind classes,"),
        (["yes", "no", "partly"] * 10, {}, "--kind classes,"),
        (["A", "B", "C"] * 10 + ["Bb"], {}, "1 in Bb"),
        (["DCM"] * 20, {}, "y has one class: it is DCM"),
        (["", "pending"] * 10, {}, "y is empty for every subject"),
        ([0] * 20, {}, "y has one class: it is 0"),
        ([1] * 20, {"kind": "number"}, "For y, expected numbers that differ"),
        (np.arange(5) / 3, {}, "For y, expected at least 8 people"),
        ([*range(20), "<5"], {}, "'<5', where a number is expected"),
        (["2020-01-05", "2020-02-05", "2021-03-04"] * 10, {}, "holds dates or names"),
        ([0, 1, 2] * 10, {"kind": "classes", "positive": "1"}, "--kind goes with --target alone"),
    ],
)
def test_a_doubtful_outcome_is_refused_with_its_cause(values, options, cause):
    with pytest.raises(CardioformError, match=cause):
        read(values, **options)


def test_a_category_is_coded_against_its_reference_level():
    more = {"Sex": ["male", "F", "M", "female"] * 6, "site": [3, 1, 2] * 8, "smoker": ["Yes"] * 7 + ["no"] * 17}
    labelled = read(np.arange(24) ** 2 / 7, covariates="sex,site=2,smoker", more=more)
    assert list(labelled.terms.values()) == ["M against F", "1 against 2", "3 against 2", "Yes against no"]
    assert labelled.covariates[:2].to_numpy().tolist() == [[1, 0, 1, 1], [0, 1, 0, 1]]


@pytest.mark.parametrize(
    ("covariates", "where", "cause"),
    [
        ("age,field", None, "field is constant: it is 1.5"),
        ("age,sex", "sex==F", "sex is constant: it is F"),
        ("age,sex,months", None, "months is collinear with age,"),
        ("site,scanner", None, "scanner is collinear with site,"),
        ("age,copy", None, "outcome is collinear with the covariate copy"),
        ("sex=X", None, "no level 'X'"),
        ("ward", None, "too few for the covariates up to ward"),
    ],
)
def test_a_covariate_that_cannot_be_fitted_is_named(covariates, where, cause):
    rng, ill = np.random.default_rng(0), np.arange(24) // 12
    more = {"age": (age := rng.uniform(40, 70, 24)), "months": 12 * age + 6, "field": 1.5, "sex": ["F", "M"] * 12}
    more |= {"site": list("abc") * 8, "scanner": ["GE", "GE", "Philips"] * 8, "copy": 1 - ill}
    with pytest.raises(CardioformError, match=cause):
        read(ill, covariates=covariates, where=where, more=more | {"ward": [f"w{n}" for n in range(24)]})


def test_an_infinite_covariate_is_missing():
    labelled = read([0, 1] * 10, covariates="x", more={"x": [np.inf, *np.arange(19) / 3]})
    assert list(labelled.excluded[:2]) == ["x missing", ""]


def test_where_reads_either_table_and_leaves_a_stray_code_out():
    table = pd.DataFrame({"subject": [f"s{n}" for n in range(30)], "age": range(50, 80)})
    outcomes = table[["subject"]].assign(ill=[0, 1, 9] * 10)
    labelled = open_labelled(table, Outcome(outcomes=outcomes, target="ill"), Execution(where="ill!=9 and age>=56"))
    assert list(labelled.kept) == [n >= 6 and n % 3 < 2 for n in range(30)]
    assert "Left out, not chosen by --where: 14." in labelled.with_accounts().notes


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ([1, 1, 0, None] + [0, 1] * 8, "2 with the outcome and 1 without, and 1 with no outcome."),
        (["A", "A", "C", "A"] + ["A", "B", "C"] * 5, "3 A, 0 B, 1 C."),
        ([1, 2, 3, 6, *range(10, 31)], "4 with a value, whose mean is 3 against 20 in the analysis."),
    ],
)
def test_rejections_are_counted_by_outcome(values, words):
    rest = len(values) - 4
    more = {"status": ["failed"] * 4 + ["ok"] * rest, "message": ["Rejected in review: blur"] * 4 + [""] * rest}
    notes = read(values, more=more).with_accounts().notes
    assert f"Rejected in review: {words}" in notes and not any("Failed" in note for note in notes)


@pytest.mark.parametrize("name", ["Total", "TOTALS:", "Mean (SD)", "Grand total", "Summe", "DCM total", "", None])
def test_a_row_of_totals_is_no_subject(name):
    table = pd.DataFrame({"subject": ["Maxwell", *"abcdefg"], "ef": np.arange(8) ** 2 + 0.5, "ill": [0, 1] * 4})
    table.loc[8] = [name, table["ef"].sum(), 4]
    roster = open_roster(table.drop(columns="subject") if name is None else table, None, Execution())
    assert len(roster.table) == 8 and roster.notes[0].endswith("which were not read: 1.")


SCANS = [
    ("a1", "A", "20200110"),
    ("a2", "A", "20210120"),
    ("b2", "B", "20220301"),
    ("b1", "B", "20200215"),
    ("c1", "C", "20200301"),
    ("c2", "C", "20230101"),
]


def joined(tmp_path, rows, **options):
    pd.DataFrame(SCANS, columns=KEY_COLUMNS[:3]).to_csv(key := tmp_path / "key.csv", index=False)
    outcome = Outcome(outcomes=pd.DataFrame(rows), target="y", kind="number", key=key, **options)
    ledger = label(
        open_roster(pd.DataFrame({"subject": [scan[0] for scan in SCANS]}), key, Execution()), outcome
    ).ledger()
    assert "202" not in ledger.to_csv()
    return [row.excluded or row.value for row in ledger.itertuples()]


@pytest.mark.parametrize(
    ("column", "cells", "options"),
    [
        ("Scan date", ["20/01/2021", "10/01/2020", "15/02/2020", "01/03/2022", "01/03/2020"], {}),
        ("date", ["2021-01-05", "2020-01-30", "2020-02-15", "2022-03-20", "2020-03-02"], {}),
        ("seen_on", ["2021-01-05", "2020-01-30", "2020-02-15", "2022-03-20", "2020-03-02"], {"visit": "seen on"}),
    ],
)
def test_a_row_joins_the_scan_of_its_date(tmp_path, column, cells, options):
    rows = {"PatientID": list("AABBC"), column: cells, "y": [12, 11, 21, 22, 31]}
    assert joined(tmp_path, rows, **options) == [11, 12, 22, 21, 31, "no row for its visit"]


@pytest.mark.parametrize("visits", [("1", "2"), ("V9", "V10"), ("baseline", "follow-up"), ("baseline", "6 months")])
def test_visits_join_in_the_order_of_the_scans_unless_one_is_missing(tmp_path, visits):
    rows = {"patient_id": list("AABBC"), "visit": [visits[n] for n in (1, 0, 0, 1, 1)], "y": [12, 11, 21, 22, 32]}
    assert joined(tmp_path, rows) == [11, 12, 22, 21, *["no row for its visit"] * 2]


def test_visits_of_no_clear_order_are_refused(tmp_path):
    rows = {"patient_id": list("AABB"), "visit": ["6 months", "1 year"] * 2, "y": [11, 12, 21, 22]}
    with pytest.raises(CardioformError, match="a row for each visit, but nothing shows each scan's"):
        joined(tmp_path, rows)


def test_two_rows_for_one_visit_are_refused(tmp_path):
    with pytest.raises(CardioformError, match="rows that disagree for a1"):
        joined(tmp_path, {"patient_id": ["A", "A"], "scan_date": "2020-01-10", "y": [11, 12]})


def test_a_table_with_one_row_for_each_person_joins_all_their_scans(tmp_path):
    rows = {"patient_id": list("ABC"), "date": "2015-06-01", "y": [1, 2, 3]}
    assert joined(tmp_path, rows) == [1, 1, 2, 2, 3, 3]


@pytest.mark.parametrize(
    "scans",
    [
        {"subject": ["p1_v2", "p1_v1", "p2_v1"]},
        {"subject": ["p1_ses-02", "p1_ses-01", "p2_ses-01"]},
        {"subject": list("xyz"), "Participant ID": ["p1", "p1", "p2"], "visit": ["visit 2", "visit 1", "visit 1"]},
    ],
)
def test_a_scans_name_or_its_own_columns_give_its_visit(scans):
    rows = pd.DataFrame({"participant_id": ["p1", "p1", "p2", "p2"], "visit": [1, 2, 1, 2], "y": [11, 12, 21, 22]})
    roster = open_roster(pd.DataFrame(scans), None, Execution())
    labelled = label(roster, Outcome(outcomes=rows, target="y", kind="number"))
    assert list(labelled.known["value"]) == [12, 11, 21] and list(labelled.people) == [0, 0, 1]


def test_a_key_numbers_the_visits_and_keeps_an_added_column(tmp_path):
    scans, key = pd.DataFrame(SCANS, columns=KEY_COLUMNS[:3]).assign(folder="x"), tmp_path / "key.csv"

    def visits():
        roster = open_roster(scans[["subject"]], key, Execution())
        return list(label(roster, Outcome(target="visit", kind="number", key=key)).known["value"])

    write_key(scans, key, tmp_path / "out")
    assert visits() == [1, 2, 2, 1, 1, 2]
    scans.assign(visit=[1, 3, 3, 2, 1, 4]).to_csv(key, index=False)
    write_key(scans, key, tmp_path / "out")
    assert visits() == [1, 3, 3, 2, 1, 4]
