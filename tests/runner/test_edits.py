"""What a person changes in subjects.csv."""

import json
import shutil

import pandas as pd
import pytest

from cardioform.errors import CardioformError


@pytest.fixture
def table(tmp_path):
    """`table()` is subjects.csv as text by subject, and `table(other)` saves another."""

    def read_or_save(cells=None, **options):
        if cells is not None:
            cells.to_csv(tmp_path / "out/subjects.csv", **options)
            return None
        return pd.read_csv(tmp_path / "out/subjects.csv", dtype=str, keep_default_na=False, index_col="subject")

    return read_or_save


def edit(table):
    cells = table().drop("b").assign(mi=["NA", "03", "", "1"])
    cells.loc["a", ["status", "message"]] = "Failed", "Moved, see notes"
    cells.loc["c", ["group", "length"]] = "HCM", "7,5"
    table(cells)


def assert_edited(table):
    assert table()[["status", "message", "group", "mi"]].T.to_dict("list") == {
        "a": ["failed", "Moved, see notes", "A", "NA"],
        "c": ["ok", "", "HCM", "03"],
        "d": ["ok", "", "A", ""],
        "e": ["ok", "", "A", "1"],
        "f": ["ok", "", "A", ""],
    }
    assert list(table()["length"]) == [str(1 / 3), "7.5", *[str(1 / 3)] * 3]


@pytest.mark.parametrize("folder", ["as made", "of 0.2.0", "without hidden files"])
def test_edits_outlast_reruns_and_our_own_failure_is_tried_again(stage, table, tmp_path, as_released, folder):
    stage("abcde", acts={"e": "bad"})
    if folder == "of 0.2.0":
        as_released(tmp_path / "out", "things")
    elif folder == "without hidden files":
        shutil.rmtree(tmp_path / "out/.records")
    edit(table)
    assert list(stage("abcdef")["status"]) == ["failed", "ok", "ok", "ok", "ok"]
    assert_edited(table)
    stage("abcdef", acts=dict.fromkeys("abc", "bad"), settings={"size": 2}, overwrite=True)
    assert list(table()["message"][:2]) == ["Moved, see notes", "It has no slices."]
    stage("d", settings={"size": 2}, overwrite=True)
    stage("abcdef", settings={"size": 2})
    assert_edited(table)


def test_edits_outlast_a_stop_at_any_moment(stage, table, tmp_path, stopping_at):
    stage("abcde")
    edit(table)
    (out := tmp_path / "out").rename(tmp_path / "edited")
    for moment in range(200):
        shutil.rmtree(out, ignore_errors=True)
        shutil.copytree(tmp_path / "edited", out)
        if not stopping_at(moment, lambda: stage("abcdef", marks={"d": "other"})):
            break
        stage("abcdef", marks={"d": "other"})
        assert_edited(table)
    assert 20 < moment < 199


def test_subjects_that_a_stopped_run_added_are_not_taken_for_deleted(stage, table):
    def stop_at_the_end(label, done, total, remark):
        if done == total:
            raise KeyboardInterrupt

    stage("a")
    with pytest.raises(KeyboardInterrupt):
        stage("abc", progress=stop_at_the_end)
    assert list(table().index) == ["a"]
    assert list(stage("abc")["subject"]) == ["a", "b", "c"]


def test_a_change_that_is_saved_during_a_run_is_kept(stage, table):
    stage("a")
    stage("ab", progress=lambda *_: table(table().assign(status="failed")))
    assert list(table()["status"]) == ["failed", "ok"]


def test_each_edit_is_undone_as_the_manual_says(stage, table):
    stage("abcde")
    before = table()
    edit(table)
    stage("abcde")
    cells = table().drop(columns="mi")
    cells.loc["a", "status"], cells.loc["c", "status"], cells.loc["b"] = "ok", "", ""
    table(cells)
    stage("abcde")
    pd.testing.assert_frame_equal(table(), before)


def test_of_our_failures_only_one_given_another_reason_is_rejected(stage, table):
    stage("abc", acts=dict.fromkeys("abc", "bad"))
    cells = table().assign(message=["Wrong patient", "It has no slices. Asked again.", "It has no slices."])
    table(cells.assign(status=["failed", "failed", "ok"]))
    assert list(stage("abc", acts={"c": "bad"})["status"]) == ["failed", "ok", "failed"]


def test_an_accepted_warning_returns_when_it_changes(stage, table):
    stage("a", acts={"a": ["It is thin."]})
    table(table().assign(status="ok"))
    assert stage("a", marks={"a": "2"}, acts={"a": ["It is thin."]})["status"][0] == "ok"
    assert stage("a", marks={"a": "3"}, acts={"a": ["It is cut."]})["status"][0] == "warning"


@pytest.mark.parametrize("saved", ["0,333333", "0.33", "3.33E-01", "3.333.333.333.333.330", "3,33333E+15"])
def test_what_a_spreadsheet_does_to_a_number_is_no_correction(stage, table, saved):
    stage("ab")
    table(table().assign(length=saved), sep=";")
    assert list(stage("ab")["length"]) == [1 / 3] * 2


def test_a_copy_does_not_take_another_release_s_numbers_for_corrections(stage, table, tmp_path):
    stage("a")
    table(table().assign(length="9"))
    shutil.rmtree(tmp_path / "out/.records")
    manifest = tmp_path / "out/things.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"package_version": "0.2.0"}))
    assert list(stage("a")["length"]) == [1 / 3]


def test_a_table_that_cannot_be_understood_is_never_lost(stage, table, tmp_path):
    stage("ab")
    table(table().assign(status="rejected"))
    with pytest.raises(CardioformError, match="status 'rejected'"):
        stage("ab", overwrite=True)
    (tmp_path / "out/subjects.csv").write_text("subject,my notes\na,keep\n")
    with pytest.raises(CardioformError, match="--overwrite"):
        stage("ab")
    stage("ab", overwrite=True)
    assert "keep" in (tmp_path / "out/subjects_unread_1.csv").read_text()
