import re

import numpy as np
import pandas as pd
import pytest

from cardioform.errors import CardioformError
from cardioform.formats.tables.subject_ids import Withdrawn
from cardioform.runner.execution import Execution
from cardioform.study.risk.labels import label
from cardioform.study.risk.options import Outcome
from cardioform.study.risk.subjects import open_roster

FIELDS = [(53, 0, 0), (53, 2, 0), (53, 3, 0), (42000, 0, 0), (42001, 0, 0), (40000, 0, 0), (191, 0, 0)]
FIELDS += [(20002, 0, 0), (20002, 2, 0), (20002, 2, 1), (20002, 3, 0), (135, 2, 0)]
SCAN, MI, SOURCE, DEATH, LOST, FIRST, SECOND, LATER, COUNT = (FIELDS[i] for i in (1, 3, 4, 5, 6, 7, 9, 10, 11))
TITLES = {
    53: "Date of attending assessment centre | Instance {i}",
    42000: "Date of myocardial infarction",
    42001: "Source of myocardial infarction report",
    40000: "Date of death | Instance {i}",
    191: "Date lost to follow-up",
    20002: "Non-cancer illness code, self-reported | Instance {i} | Array {a}",
    135: "Number of self-reported non-cancer illnesses | Instance {i}",
}
SPELLINGS = {
    "eid": lambda f, i, a: f"{f}-{i}.{a}",
    "f.eid": lambda f, i, a: f"f.{f}.{i}.{a}",
    "EID": lambda f, i, a: f"X{f}.{i}.{a}",
    "participant.eid": lambda f, i, a: (
        f"participant.p{f}" + f"_i{i}" * (f not in (42000, 42001, 191)) + f"_a{a}" * (f == 20002)
    ),
    "Participant ID": lambda f, i, a: TITLES[f].format(i=i, a=a),
    "Participant.ID": lambda f, i, a: re.sub(r"\W", ".", TITLES[f].format(i=i, a=a)),
    "participant_id": lambda f, i, a: re.sub(r"\W+", "_", TITLES[f].format(i=i, a=a)).lower(),
}
# Each person's record; their incident outcome and years at risk, or why they have none; and their prevalent outcome.
PEOPLE = [
    ({}, (0, 5.0), 0),
    ({MI: "2018-01-01"}, (1, 2.0), 0),
    ({MI: "2022-06-01"}, (0, 5.0), 0),
    ({DEATH: "2019-01-01"}, (0, 3.0), 0),
    ({LOST: "2017-01-01", MI: "2019-01-01"}, (0, 1.0), 0),
    ({MI: "2020-01-01", DEATH: "2020-01-01"}, (1, 4.0), 0),
    ({SECOND: "1065"}, (0, 5.0), 0),
    ({FIRST: "asthma"}, (0, 5.0), 0),
    ({COUNT: ""}, (0, 5.0), 0),
    ({LATER: "1075", MI: "2017-01-01"}, (1, 1.0), 0),
    ({MI: "2010-05-20"}, "infarction before the scan", 1),
    ({MI: "2016-01-01"}, "infarction before the scan", 1),
    ({MI: "1900-01-01"}, "infarction of unknown date", None),
    ({MI: "1909-09-09"}, "infarction of unknown date", None),
    ({MI: "1902-02-02"}, "infarction of unknown date", None),
    ({MI: "2037-07-07"}, "infarction of unknown date", None),
    ({DEATH: "1909-09-09"}, "death or loss to follow-up of unknown date", 0),
    ({MI: "Date is unknown"}, "infarction of unknown date", None),
    ({SOURCE: "0"}, "infarction of unknown date", None),
    ({LATER: "1075"}, "infarction of unknown date", None),
    ({FIRST: "1075.0"}, "self-reported infarction by the scan", 1),
    ({SECOND: "heart attack/myocardial infarction", MI: "2019-01-01"}, "self-reported infarction by the scan", 1),
    ({SECOND: "[1111,1075]"}, "self-reported infarction by the scan", 1),
    ({SCAN: "2021-03-01"}, "scanned after the end of the study", None),
    ({SCAN: ""}, "no date of the imaging visit", None),
    ({LOST: "2015-01-01"}, "no follow-up after the scan", 0),
]
NAMES = [str(1000000 + number) for number in range(len(PEOPLE))]


def export(subject="eid"):
    usual = {FIELDS[0]: "2008-01-01", SCAN: "2016-01-01", FIELDS[2]: "2019-01-01", COUNT: "0"}
    rows = [[name, *((usual | own).get(f, "") for f in FIELDS)] for name, (own, *_) in zip(NAMES, PEOPLE, strict=True)]
    return pd.DataFrame(rows, columns=[subject, *(SPELLINGS[subject](*field) for field in FIELDS)])


def ledger(outcomes, names=NAMES, exclude=(), **question):
    outcome = Outcome(outcomes=outcomes, **{"study_end": "2021-01-01"} | question)
    return label(
        open_roster(pd.DataFrame({"subject": names}), outcome.key, Execution(exclude=exclude)), outcome
    ).ledger()


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_incident_infarction_follows_each_rule_in_every_spelling(tmp_path, spelling):
    table = export(spelling).replace("", "NA" if spelling == "f.eid" else "")
    table.to_csv(tmp_path / "ukb.txt", sep="\t" if spelling == "f.eid" else ",", index=False)
    found = ledger(tmp_path / "ukb.txt", time="followup_years", event="incident_mi")
    assert [row.excluded or (row.event, round(row.time, 1)) for row in found.itertuples()] == [p[1] for p in PEOPLE]


def test_prevalent_infarction_is_unknown_where_its_date_is():
    expected = np.array([person[2] for person in PEOPLE], float)
    np.testing.assert_array_equal(ledger(export(), target="prevalent_mi")["event"], expected)


def test_the_papers_controls_are_only_the_healthy(caplog):
    found = ledger(export(), target="incident_mi", controls="paper")
    assert list(np.flatnonzero(found["excluded"] == "not a healthy control")) == [4, 6, 7, 8]
    assert "flatters" in caplog.text


def test_each_scan_is_judged_from_its_own_visit():
    found = ledger(export(), [f"1000001_20209_{visit}_0" for visit in (2, 3)], target="prevalent_mi")
    assert list(found["event"]) == [0, 1]


def test_parquet_with_dates_and_lists_reads_the_same(tmp_path):
    table = pd.DataFrame({"eid": [1000000, 1000001], "p53_i2": pd.Timestamp("2016-01-01"), "p42000": pd.NaT})
    table.assign(p20002_i2=[[1111, 1075], None]).to_parquet(tmp_path / "ukb.parquet")
    assert list(ledger(tmp_path / "ukb.parquet", NAMES[:2], target="prevalent_mi")["event"]) == [1, 0]


@pytest.mark.parametrize("lacking", ["^53-2", "^42000", "^20002-2"])
def test_a_missing_field_is_never_read_as_healthy(lacking):
    table = export()
    with pytest.raises(CardioformError, match="lacks instance"):
        ledger(table.drop(columns=table.filter(regex=lacking)), target="incident_mi")


def test_the_end_of_the_study_must_be_given():
    with pytest.raises(CardioformError, match="--study-end"):
        ledger(export(), target="incident_mi", study_end=None)


@pytest.mark.parametrize("fields", ["^(53|42000|40000|191)-", "^42000-"])
@pytest.mark.parametrize("origin", ["1970-01-01", "1899-12-30"], ids=["R", "Excel"])
def test_counts_of_days_are_read_from_their_own_origin(origin, fields):
    table = export()
    for name, cells in table.filter(regex=fields).items():
        days = (pd.to_datetime(cells, format="%Y-%m-%d", errors="coerce") - pd.Timestamp(origin)).dt.days
        table[name] = cells.mask(days.notna(), days.astype("Int64").astype(str))
    found = ledger(table, time="followup_years", event="incident_mi")
    assert [row.excluded or (row.event, round(row.time, 1)) for row in found.itertuples()] == [p[1] for p in PEOPLE]


@pytest.mark.parametrize(("column", "value"), [("42000-0.0", "2015"), ("42000-0.0", "0"), ("53-2.0", "5000")])
def test_a_year_or_a_code_is_not_taken_for_a_count_of_days(column, value):
    with pytest.raises(CardioformError, match="YYYY-MM-DD"):
        ledger(export().assign(**{column: value}), target="incident_mi")


def keyed(tmp_path, rows, table, **more):
    """Participant 1000001 was scanned on 2016-01-01 and 2019-01-01, and had an infarction between."""
    pd.DataFrame(rows, columns=["subject", "patient_id", "study_date", "folder"]).to_csv(
        tmp_path / "key.csv", index=False
    )
    found = ledger(table, [row[0] for row in rows], target="incident_mi", key=tmp_path / "key.csv", **more)
    return [row.excluded or row.event for row in found.itertuples()]


def test_a_key_gives_the_eid_and_the_visit_by_folder_or_by_date(tmp_path):
    before, unknown = "infarction before the scan", "neither the scan's folder nor its date shows its visit"
    cases = {
        ("a", "1000000", "", "/data/1000001_20209_2_0/series"): 1,
        ("b", "X9", "", "C:\\ukb\\1000001_20208_3_0.zip"): before,
        ("c", "1000001", "20160101", "/data/c"): 1,
        ("d", "1000001", "20190102", "/data/d"): before,
        ("e", "1000001", "20170601", "/data/e"): unknown,
        ("f", "1000001", "", "/data/f"): unknown,
        ("1000001_20209_3_0", "X9", "", "/data/g"): before,
    }
    assert keyed(tmp_path, list(cases), export()) == list(cases.values())
    alone = [("f", "1000001", "", "")]
    assert keyed(tmp_path, alone, export().assign(**{"53-3.0": ""})) == [1]
    with pytest.raises(CardioformError, match=unknown):
        keyed(tmp_path, alone, export().drop(columns="53-3.0"))


def test_an_eid_withdraws_a_scan_that_has_it_only_in_its_folder(tmp_path):
    rows = [("a", "X1", "", "/data/1000001_20209_2_0"), ("b", "X2", "", "/data/1000000_20209_2_0")]
    assert keyed(tmp_path, rows, export(), exclude=Withdrawn(["1000000"])) == [1]
