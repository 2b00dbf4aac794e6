import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from cardioform.digest import fingerprint
from cardioform.errors import CardioformError
from cardioform.formats.scans.layouts import VolumeReader
from cardioform.formats.scans.reader import SubjectFiles
from cardioform.formats.tables.write import read_table
from cardioform.runner import stage as runner
from cardioform.runner.execution import Execution
from cardioform.runner.outputs import locked
from cardioform.runner.stage import run_stage
from cardioform.runner.tasks import Result, Task


def names(stage):
    return "".join(subject for subject, *_ in stage.begun())


def test_a_failed_subject_is_recorded_and_leaves_no_files(stage, tmp_path):
    table = stage("abc", acts={"b": "bad"})
    assert list(table["status"]) == ["ok", "failed", "ok"]
    assert list(table.loc[1, ["message", "group"]]) == ["It has no slices.", "A"]
    assert not (tmp_path / "out/b").exists()


def test_a_rerun_does_only_what_is_new_changed_or_failed(stage):
    stage("abc", acts={"a": "bad"})
    assert set(stage("abcd", marks={"c": "other"})["status"]) == {"ok"}
    assert names(stage) == "abc" + "acd"


def test_a_subject_that_now_fails_loses_its_old_files(stage, tmp_path):
    stage("ab")
    stage("ab", marks={"a": "other"}, acts={"a": "bad"})
    assert not (tmp_path / "out/a.csv").exists()


def test_damaged_files_and_records_are_made_again_but_copies_are_not(stage, tmp_path, contents):
    stage("abcd")
    out, whole = tmp_path / "out", contents(tmp_path / "out")
    (out / "a.csv").unlink()
    (out / "b.csv").write_text("x")
    (out / ".records/c.json").write_text('{"finger')
    for name in ("b.csv", "d.csv"):
        os.utime(out / name, (2e9, 2e9))
    stage("abcd")
    assert (names(stage), contents(out)) == ("abcd" + "abc", whole)


@pytest.mark.parametrize("hidden_files", [True, False])
@pytest.mark.parametrize("change", [{"subjects": "a"}, {"subjects": "ab", "settings": {"size": 2}}])
def test_finished_work_is_replaced_only_with_overwrite(stage, tmp_path, contents, change, hidden_files):
    stage("ab")
    if not hidden_files:
        shutil.rmtree(tmp_path / "out/.records")
    before = contents(tmp_path / "out")
    with pytest.raises(CardioformError, match="--overwrite"):
        stage(**change)
    assert contents(tmp_path / "out") == before
    assert "".join(stage(**change, overwrite=True)["subject"]) == change["subjects"]


def test_a_withdrawn_subject_leaves_no_trace_in_the_folder_or_its_caches(stage, tmp_path, contents):
    subjects = ["1000001_20209_2_0", "1000002_20209_2_0"]
    stage(subjects)
    tasks = [Task(subject, "", None) for subject in subjects]
    runner.cached_stage(lambda task, _: Result({"z": 1}), tasks, tmp_path / "out", "codes", "", Execution(1))
    stage(subjects, exclude=["1000001"])
    paths = list((tmp_path / "out").rglob("*"))
    assert not [path for path in paths if "1000001" in path.name or (path.is_file() and "1000001" in path.read_text())]
    assert len(stage.begun()) == 2


def test_a_cache_keeps_subjects_that_a_run_does_not_ask_for_until_another_release(tmp_path, monkeypatch):
    done = []

    def ask(subjects, model="one"):
        work = lambda task, folder: done.append(task.subject) or Result({"z": np.float32(0.5)})  # noqa: E731
        tasks = [Task(subject, "", None) for subject in subjects]
        return runner.cached_stage(work, tasks, tmp_path, "codes", model, Execution(1)).table

    ask("abc")
    assert list(ask("b")["subject"]) == ["b"]
    assert list(ask("abc")["z"]) == [0.5] * 3
    ask("a", "two")
    ask("ab", "two")
    monkeypatch.setattr(runner, "__version__", "99")
    ask("c")
    assert "".join(done) == "abc" + "ab" + "c"


def test_another_release_does_every_subject_again_once(stage, tmp_path, as_released):
    stage("ab")
    as_released(tmp_path / "out", "things")
    with pytest.raises(KeyboardInterrupt):
        stage("abc", acts={"a": KeyboardInterrupt()})
    stage("abc")
    stage("abc")
    assert sorted(names(stage)[3:]) == list("abc")


@pytest.mark.parametrize("change", [{"subjects": "a"}, {"subjects": "ab", "acts": {"b": Path("gone.nii")}}])
def test_an_upgrade_keeps_what_cannot_be_made_again(stage, tmp_path, contents, as_released, change):
    stage("ab")
    as_released(tmp_path / "out", "things")
    before = contents(tmp_path / "out")
    with pytest.raises(CardioformError, match="other settings, and 1 subjects that this input lacks"):
        stage(**change, settings={"model": "newer"})
    assert contents(tmp_path / "out") == before


def test_an_unrelated_folder_is_left_alone(stage, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/thesis.txt").write_text("mine")
    with pytest.raises(CardioformError, match="not a things folder"):
        stage("a", overwrite=True)
    assert os.listdir(tmp_path / "out") == ["thesis.txt"]  # noqa: PTH208


def test_a_second_run_into_the_folder_is_refused(stage, tmp_path):
    with locked(tmp_path / "out"), ThreadPoolExecutor() as other, pytest.raises(CardioformError, match="Another run"):
        other.submit(stage, "a").result()


@pytest.mark.parametrize(
    "subjects", [["../up"], ["a\\b"], [".."], [""], ["a\n"], ["é" * 101], ["\udce9"], ["a", "A"], []]
)
def test_names_that_cannot_be_files_are_refused_at_the_start(stage, tmp_path, subjects):
    with pytest.raises(CardioformError):
        stage(subjects)
    assert not (tmp_path / "out").exists()


def test_too_many_subjects_are_refused(stage, monkeypatch):
    monkeypatch.setattr(runner, "MOST_SUBJECTS", 2)
    with pytest.raises(CardioformError, match="at most 2 subjects"):
        stage("abc")


def test_odd_names_stay_text_and_cannot_replace_the_table(stage, tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "_ROWS_AT_ONCE", 2)
    subjects = ["=SUM(A1)", "007", "NA", "[a]*", "Subjects"]
    stage(subjects)
    table = read_table(tmp_path / "out/subjects.csv")
    assert (list(table["subject"]), list(table["status"])) == (subjects, ["ok"] * 4 + ["failed"])
    assert "\n'=SUM" in (tmp_path / "out/subjects.csv").read_text()


@pytest.mark.parametrize("folder", ["/data/Jane Doe 1950", "scans/Jane Doe 1950", "Jane Doe 1950"])
@pytest.mark.parametrize(
    "act",
    [
        lambda path, staging: path.read_bytes(),
        lambda path, staging: path.absolute().with_name("other.nii").read_bytes(),
        lambda path, staging: (staging / "absent/out.nii").touch(),
        lambda path, staging: Result({}, [f"{path} is odd at ED/ES, by 3 mL/m2."]),
    ],
)
def test_no_path_reaches_a_message(tmp_path, folder, act):
    task = Task("a", "", SubjectFiles("a", VolumeReader(), {"sa": Path(folder) / "sa.nii"}))
    work = lambda task, staging: act(task.payload.files["sa"], staging)  # noqa: E731
    (message,) = run_stage(work, [task], tmp_path, "things", {}, Execution(1))["message"]
    assert message in (
        "FileNotFoundError: [Errno 2] No such file or directory: '<path>'",
        "<path> is odd at ED/ES, by 3 mL/m2.",
    )


def test_a_fingerprint_follows_content_and_not_place(tmp_path):
    for name, value in (("a", 0.0), ("b", 0.0), ("c", 1e-9)):
        np.savez(tmp_path / f"{name}.npz", points=np.full(9, value))
    a, b, c = (fingerprint([tmp_path / f"{name}.npz"]) for name in "abc")
    assert a == b != c
