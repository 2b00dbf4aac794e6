"""--where, and review.csv."""

import shutil

import pandas as pd
import pytest

import cardioform as cf
from cardioform.formats.tables.review import read_review, write_decision

NAMES = [f"virtual00000{n}" for n in range(1, 5)]


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    cohort = cf.generate_cohort(4, tmp_path_factory.mktemp("selection") / "cohort", execution=cf.Execution(jobs=1))
    table = cohort.table.assign(group=["HCM", "NOR", "hcm ", "NOR"], age=[70, 65, 50, 40])
    table.loc[1, ["status", "message"]] = "warning", "A doubt."
    table.to_csv(cohort.folder / "subjects.csv", index=False)
    return cohort.folder


@pytest.fixture
def cohort(made, tmp_path):
    return shutil.copytree(made, tmp_path / "cohort")


def subjects(path):
    return list(pd.read_csv(path)["subject"])


def test_a_choice_leaves_the_files_of_others(cli, cohort, tmp_path):
    out, call = tmp_path / "out", ["export", cohort, "-o", tmp_path / "out", "--only", "clouds", "--jobs", 1]
    assert cli(*call, "--where", "group==HCM and age>60").code == 0
    assert subjects(out / "subjects.csv") == NAMES[:1]
    assert "2 ok" in cli(*call, "--where", "group==nor", "--overwrite").err
    assert subjects(out / "subjects.csv") == sorted(path.name for path in (out / "clouds").iterdir())
    assert subjects(out / "subjects.csv") == [NAMES[0], NAMES[1], NAMES[3]]
    other = cli(*call, "--where", "group==nor", "--overwrite", "--format", "ply")
    assert other.code == 2 and "1 other subjects" in other.err and (out / "clouds" / NAMES[0]).is_dir()
    assert cli(*call).code == 0 and subjects(out / "subjects.csv") == NAMES


@pytest.mark.parametrize("command, name", [("encode", "latents.csv"), ("measure", "measures.csv")])
def test_a_choice_leaves_the_rows_of_others(cli, cohort, command, name):
    cli(command, cohort, "--where", "age>60", "--jobs", 1)
    assert subjects(cohort / name) == NAMES[:2]
    cli(command, cohort, "--where", "age<45", "--jobs", 1)
    table = pd.read_csv(cohort / name)
    assert list(table["subject"]) == [*NAMES[:2], NAMES[3]]
    assert list(table["status"]) == ["ok", "warning", "ok"]


def test_measures_choose_too(cli, cohort):
    strains = cf.measure_cohort(cohort, execution=cf.Execution(jobs=1)).table.set_index("subject")["lv_gcs_pct"]
    execution = cf.Execution(jobs=1, where=f"LV_GCS_pct < {strains.median()}")
    assert set(cf.cohort_codes(cohort, execution=execution)["subject"]) == set(strains.nsmallest(2).index)


@pytest.mark.parametrize(
    "where, said", [("group==DCM", "None of the 4"), ("site==A", "no column"), ("HCM", "Expected")]
)
def test_a_bad_choice_is_named(cli, cohort, where, said):
    result = cli("encode", cohort, "--where", where)
    assert result.code == 2 and said in result.err


def test_whom_to_imitate(cli, cohort, tmp_path):
    assert "--like" in cli("generate", "-n", 1, "-o", tmp_path / "a", "--like-where", "age>60").err
    result = cli("generate", "-n", 1, "-o", tmp_path / "a", "--like", cohort, "--like-where", "age>90")
    assert result.code == 2 and "None of the 4" in result.err


def test_a_rejection_is_honoured_and_can_be_taken_back(cli, cohort, tmp_path):
    call = ["export", cohort, "-o", tmp_path / "out", "--only", "clouds", "--jobs", 1]
    cli(*call)
    (cohort / "review.csv").write_text(f"My review\nSubject;Decision;Reason;By\n{NAMES[2]};REJECT;=motion;me\n;;;\n")
    opened = cf.read_cohort(cohort)
    assert opened.rejected == [NAMES[2]] and opened.table["message"][2] == "Rejected in review: =motion"
    assert cli(*call).code == 0 and NAMES[2] not in subjects(tmp_path / "out" / "subjects.csv")
    write_decision(cohort, NAMES, NAMES[0], "reject")
    write_decision(cohort, NAMES, NAMES[2], "accept")
    assert cf.read_cohort(cohort).subjects == NAMES[1:]
    assert list(read_review(cohort, NAMES)["By"]) == ["me", ""]


@pytest.mark.parametrize(
    "rows, said", [("a,maybe", "'maybe'"), ("a,accept\na,reject", "both"), (",reject", "no subject")]
)
def test_a_decision_in_doubt_is_refused(tmp_path, rows, said):
    (tmp_path / "review.csv").write_text(f"subject,decision\n{rows}\n")
    with pytest.raises(cf.CardioformError, match=said):
        read_review(tmp_path, ["a"])
