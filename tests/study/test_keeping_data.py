"""What users do to their folders and tables, and what must survive it."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cardioform as cf
from cardioform.anatomy.measures import MEASURES
from cardioform.formats.folders.model import BUNDLED
from cardioform.formats.meshes.vtk import write_polydata
from cardioform.runner import stage as cache

ONE = cf.Execution(jobs=1)
NAMES = ["-x", "007", "=1+1", "Иванов"]


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("made")
    cf.write_example_scans(folder / "scans", count=len(NAMES))
    for scan, name in zip(sorted((folder / "scans").iterdir()), NAMES, strict=True):
        scan.rename(scan.with_name(name))
    cohort = cf.reconstruct_cohort(folder / "scans", folder / "study", execution=ONE)
    cf.encode_cohort(cohort, folder / "study/latents.csv", execution=ONE)
    return folder


@pytest.fixture
def study(made, tmp_path):
    return shutil.copytree(made / "study", tmp_path / "study")


def cells(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


SAVED = {
    "semicolons and decimal commas": lambda t: t.to_csv(sep=";", index=False).replace(".", ","),
    "a title and empty rows": lambda t: "My study\n\n" + t.to_csv(index=False) + "," * (t.shape[1] - 1) + "\n",
    "capitals": lambda t: t.assign(status=t["status"].str.title()).rename(columns=str.upper).to_csv(index=False),
    "a repeated row": lambda t: pd.concat([t, t[:1]]).to_csv(index=False),
    "no leading zeros": lambda t: t.replace("007", "7").to_csv(index=False),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_table_that_a_spreadsheet_saved_is_the_same_cohort(study, form):
    before = cf.read_cohort(study).table
    (study / "subjects.csv").write_text(SAVED[form](cells(study / "subjects.csv")), "utf-8")
    after = cf.read_cohort(study).table
    assert list(after["subject"]) == NAMES
    pd.testing.assert_frame_equal(after[["status", *MEASURES]], before[["status", *MEASURES]])


def test_a_table_that_was_cut_short_does_not_lose_subjects_silently(study, caplog):
    cells(study / "subjects.csv")[:2].to_csv(study / "subjects.csv", index=False)
    assert cf.read_cohort(study, exclude=NAMES[2:]).subjects == NAMES[:2]
    assert not caplog.messages
    assert cf.read_cohort(study).subjects == NAMES[:2]
    assert "lacks 2 of the 4 subjects" in caplog.text


def test_an_unknown_status_is_named(study):
    cells(study / "subjects.csv").assign(status="excluded").to_csv(study / "subjects.csv", index=False)
    with pytest.raises(cf.CardioformError, match="status 'excluded'"):
        cf.read_cohort(study)


def test_added_columns_outlast_a_rerun_that_is_stopped_and_lose_the_withdrawn(made, study):
    cells(study / "subjects.csv").assign(mi=["1", "0", "", "1"], ward="03").to_csv(study / "subjects.csv", index=False)
    (study / "hearts/007.npz").unlink()

    def stop(*_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cf.reconstruct_cohort(made / "scans", study, execution=cf.Execution(jobs=1, progress=stop))
    assert not (study / "subjects.csv").exists()
    cf.reconstruct_cohort(made / "scans", study, execution=cf.Execution(jobs=1, exclude={"-x"}))
    assert cells(study / "subjects.csv")[["mi", "ward"]].to_numpy().tolist() == [["0", "03"], ["", "03"], ["1", "03"]]
    assert not list(study.glob(".*.csv"))


def test_names_that_look_like_formulas_come_back_from_their_codes(study, tmp_path):
    assert cf.decode_codes(study / "latents.csv", tmp_path / "decoded", execution=ONE).subjects == NAMES


def test_a_code_that_gives_no_heart_fails_alone(study, tmp_path):
    codes = cells(study / "latents.csv").assign(z03=["12835", "0", "0", "0"])
    table = cf.decode_codes(codes, tmp_path / "decoded", execution=ONE).table
    assert list(table["status"]) == ["failed", "ok", "ok", "ok"] and "no heart" in table["message"][0]


def test_refined_and_unrefined_codes_are_not_mixed_under_any_header(study):
    cohort = cf.read_cohort(study)
    both = pd.concat([cf.cohort_codes(cohort, "vae-0.3", refine, ONE) for refine in (True, False)])
    table = both.assign(subject=range(8), mi=[0, 1] * 4).rename(columns=str.upper)
    with pytest.raises(cf.CardioformError, match="mixes the codes"):
        cf.evaluate(table, cf.EvaluationOptions(target="mi"))


@pytest.mark.parametrize(
    "command",
    [
        "decode study/latents.csv -o study",
        "generate -n 2 -o study",
        "demo -n 12 -o study",
        "train vae study -o model --from model",
        "encode study -o withdrawn.txt --exclude withdrawn.txt",
        "compare ecgs ecgs -o ecgs/one.csv",
    ],
)
def test_overwrite_replaces_no_input_and_no_other_commands_cohort(cli, study, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("cardioform.study.train.vae.FEWEST_HEARTS", 1)
    shutil.copytree(BUNDLED / "vae", "model")
    Path("withdrawn.txt").write_text("nobody\n")
    Path("ecgs").mkdir()
    Path("ecgs/one.csv").write_text("time_ms,I\n")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    done = cli(*command.split(), "--overwrite")
    assert (done.code, "--out" in done.err) == (2, True)
    assert all(path.read_bytes() == content for path, content in before.items())


@pytest.mark.parametrize(("listed", "left"), [("scans/007/", 3), (f"subject,mi\n{NAMES[3]},1\np2,0", 3), ("nobody", 4)])
def test_a_command_says_whether_it_withdrew_anyone(cli, study, tmp_path, listed, left):
    (tmp_path / "withdrawn.csv").write_text(listed + "\n", "utf-8")
    done = cli("encode", study, "--exclude", tmp_path / "withdrawn.csv")
    assert len(cells(study / "latents.csv")) == left
    assert ("no one was left out" if left == 4 else "left out: 1.") in done.err


def test_a_cohort_that_cannot_be_written_to_is_measured_elsewhere(made, tmp_path, monkeypatch):
    study = shutil.copytree(made / "study", tmp_path / "study", ignore=shutil.ignore_patterns(".*"))
    before = sorted(study.rglob("*"))
    monkeypatch.setattr(
        cache.os, "access", lambda path, mode: mode != os.W_OK or study not in (path, *Path(path).parents)
    )
    assert cf.predict(study, execution=ONE).table["probability"].between(0, 1).all()
    assert sorted(study.rglob("*")) == before


def test_a_damaged_heart_gives_the_exit_status_1_where_no_table_shows_it(cli, study, tmp_path):
    cf.planted_cohort(tmp_path / "like", 6, points=1000, execution=ONE)
    (tmp_path / "like/hearts/synthetic00001.npz").write_bytes(b"cut short")
    assert cli("generate", "-n", 1, "--like", tmp_path / "like", "-o", tmp_path / "virtual").code == 1


def test_a_changed_architecture_and_a_cohort_without_settings_are_refused_by_name(study, tmp_path):
    path = shutil.copytree(BUNDLED / "vae", tmp_path / "mine") / "model.json"
    path.write_text(path.read_text("utf-8").replace('"phases"', '"other"', 1), "utf-8")
    with pytest.raises(cf.CardioformError, match=r"mine was changed"):
        cf.stored_vae(path.parent)
    (study / "cohort.json").write_text(json.dumps({"format_version": 1}))
    with pytest.raises(cf.CardioformError, match=r"cohort\.json is corrupt"):
        cf.read_cohort(study)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no device that is always full")
@pytest.mark.parametrize("name", ["a.ply", "a.vtp"])
def test_a_full_disk_under_a_mesh_writer_is_reported_as_such(tmp_path, name):
    (tmp_path / f".partial-{os.getpid()}-{name}").symlink_to("/dev/full")
    with pytest.raises(OSError, match="No space"):
        write_polydata(np.zeros((5000, 3)), None, tmp_path / name)
