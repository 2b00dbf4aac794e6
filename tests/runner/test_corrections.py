"""What a person changes in a folder of masks or of exported surfaces."""

import json
import os
import shutil
from functools import partial

import nibabel
import numpy as np
import pytest

import cardioform as cf
from cardioform.formats.meshes.vtk import write_polydata
from cardioform.runner.stage import run_stage
from cardioform.runner.tasks import Result, Task


def save(path, value):
    nibabel.save(nibabel.Nifti1Image(np.full((4, 4, 4), value, np.uint8), np.eye(4)), path)


@pytest.fixture
def segment(tmp_path):
    """A stand-in for the network, whose masks are filled with each subject's input. 0 fails."""

    def work(task, folder):
        run.begun.append(task.subject)
        if not task.payload:
            raise cf.CardioformError("No LV was found.")
        (folder := folder / task.subject).mkdir()
        for name in ("seg_sa_ED.nii", "seg_sa_ES.nii.gz", "seg_2ch_ED.nii.gz", "sa_ED.nii.gz"):
            save(folder / name, task.payload)
        (folder / "poses.json").write_text(f"[{task.payload}]")
        (folder / "cine.json").write_text("{}")
        return Result({"certainty": task.payload / 10})

    def run(inputs, settings=None, **execution):
        run.begun = []
        tasks = [Task(subject, str(value), value) for subject, value in inputs.items()]
        how = cf.Execution(1, **execution)
        return run_stage(work, tasks, tmp_path / "masks", "segmentation", settings or {}, how).set_index("subject")

    run({"a": 1, "b": 1})
    return run


CORRECTIONS = {
    "of the same size": lambda folder: save(folder / "seg_sa_ED.nii", 9),
    "under a new name": lambda folder: (folder / "Segmentation.seg.nrrd").write_text("NRRD0004"),
    "to the poses": lambda folder: (folder / "poses.json").write_text("[7]"),
    "a view deleted": lambda folder: (folder / "seg_2ch_ED.nii.gz").unlink(),
}
RERUNS = {
    "the same": ({"a": 1, "b": 1}, None, ""),
    "another input": ({"a": 2, "b": 2}, None, "its input has changed"),
    "a failure": ({"a": 0, "b": 1}, None, "its input has changed"),
    "other settings": ({"a": 1, "b": 1}, {"ed": "first"}, "the settings have changed"),
    "dropped": ({"b": 1}, None, "the input lacks it"),
}


@pytest.mark.parametrize("rerun", RERUNS)
@pytest.mark.parametrize("correction", CORRECTIONS)
@pytest.mark.parametrize("folder", ["as made", "of 0.2.0", "with old times", "without hidden files"])
def test_a_corrected_subject_is_kept_whole(segment, tmp_path, contents, as_released, caplog, folder, correction, rerun):
    out, (inputs, settings, cause) = tmp_path / "masks", RERUNS[rerun]
    if folder == "of 0.2.0":
        as_released(out, "segmentation")
    CORRECTIONS[correction](out / "a")
    if folder == "without hidden files":
        shutil.rmtree(out / ".records")
    for path in (out / "a").iterdir() if folder == "with old times" else ():
        os.utime(path, (0, 0))
    before = contents(out / "a")
    for overwrite in (True, False):
        table = segment(inputs, settings, overwrite=overwrite)
        assert contents(out / "a") == before
        assert table.loc["a", "status"] == ("warning" if cause else "ok") and cause in table.loc["a", "message"]
    assert table.loc["a", "certainty"] not in (0.2, "0.2")
    if cause or folder != "with old times":
        assert "corrections: a" in caplog.text and "delete its folder" in caplog.text
    if folder != "without hidden files":
        assert table.loc["b", "certainty"] == inputs["b"] / 10 and "a, b" not in caplog.text

    shutil.rmtree(out / "a")
    table = segment({"a": 3, "b": inputs["b"]}, settings)
    assert list(table.loc["a"]) == ["ok", "", 0.3]


@pytest.mark.parametrize("hidden_files", [True, False])
def test_an_upgrade_does_again_all_but_the_corrected_and_says_who_made_those(
    segment, tmp_path, as_released, hidden_files
):
    (tmp_path / "masks/b/cine.json").write_text("[]")
    as_released(out := tmp_path / "masks", "segmentation")
    save(out / "a/seg_sa_ED.nii", 9)
    if not hidden_files:
        shutil.rmtree(out / ".records")
    assert list(map(float, segment({"a": 1, "b": 1})["certainty"])) == [0.1, 0.1]
    assert segment.begun == (["b"] if hidden_files else ["a", "b"])
    assert json.loads((out / "segmentation.json").read_text())["other_releases"] == {"a": "0.2.0"}
    assert segment({"a": 1, "b": 2}).loc["b", "certainty"] == 0.2


@pytest.mark.parametrize("hidden_files", [True, False])
def test_a_correction_outlasts_a_stop_at_any_moment(segment, tmp_path, contents, stopping_at, hidden_files):
    save((out := tmp_path / "masks") / "a/seg_sa_ED.nii", 9)
    if not hidden_files:
        shutil.rmtree(out / ".records")
    before, rerun = contents(out / "a"), partial(segment, {"a": 2, "b": 1}, overwrite=True)
    out.rename(tmp_path / "corrected")
    for moment in range(200):
        shutil.rmtree(out, ignore_errors=True)
        shutil.copytree(tmp_path / "corrected", out)
        if not stopping_at(moment, rerun):
            break
        assert list(rerun()["status"]) == ["warning", "ok"]
        assert contents(out / "a") == before
    assert 5 < moment < 199


def test_a_damaged_mask_is_made_again_and_a_note_holds_nothing_back(segment, tmp_path, contents):
    (tmp_path / "masks/b/notes.txt").write_text("fine")
    before, mask = contents(tmp_path / "masks"), tmp_path / "masks/a/seg_sa_ES.nii.gz"
    mask.write_bytes(mask.read_bytes()[:40])
    segment({"a": 1, "b": 1})
    assert contents(tmp_path / "masks") == before
    assert list(segment({"a": 2, "b": 2})["certainty"]) == [0.2, 0.2]


def test_masks_drawn_for_a_subject_that_failed_make_it_usable(segment, tmp_path):
    segment({"a": 1, "b": 0})
    (tmp_path / "masks/b").mkdir()
    save(tmp_path / "masks/b/seg_sa_ED.nii", 9)
    assert list(segment({"a": 1, "b": 0})["status"]) == ["ok", "ok"]


def test_only_a_withdrawal_deletes_a_correction(segment, tmp_path):
    CORRECTIONS["under a new name"](tmp_path / "masks/a")
    segment({"a": 1, "b": 1})
    assert list(segment({"a": 1, "b": 1}, exclude={"a"}).index) == ["b"]
    assert not (tmp_path / "masks/a").exists()


def test_an_edited_surface_is_kept_and_a_truncated_one_is_not(make_cohort, tmp_path):
    cohort, out = make_cohort(tmp_path / "study", "ab"), tmp_path / "out"
    cf.export_cohort(cohort, out, cf.Execution(1), only="clouds")
    edited, cut = (out / "clouds" / subject / "lv_endo_ED.vtp" for subject in "ab")
    write_polydata(np.eye(3), None, edited)
    before = edited.read_bytes(), cut.read_bytes()
    cut.write_bytes(before[1][:500])
    cf.export_cohort(cohort, out, cf.Execution(1), only="clouds")
    assert (edited.read_bytes(), cut.read_bytes()) == before
