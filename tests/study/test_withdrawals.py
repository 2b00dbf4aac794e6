"""A withdrawal reaches every file of ours, under every name of the person."""

import io
import re
import shutil
import zipfile

import numpy as np
import pandas as pd
import pytest

import cardioform as cf
from cardioform.formats.folders.packed import read_packed
from cardioform.study.withdrawals import with_other_names, withdraw

ONE = cf.Execution(jobs=1)
GONE = ["scan 71x", "scan72x"]
KEPT = ["scan73x", "scan74x"]
KEY = "subject,patient_id\nscan 71x,MRN1\nscan72x,MRN1\nscan73x,anonymous\nscan74x,anonymous\n"


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """Two scans of one person, and two of others. The last is a copy of the first."""
    folder = tmp_path_factory.mktemp("withdrawals")
    cf.write_example_scans(folder / "scans", count=3)
    for scan, name in zip(sorted((folder / "scans").iterdir()), [*GONE, KEPT[0]], strict=True):
        scan.rename(scan.with_name(name))
    shutil.copytree(folder / "scans" / GONE[0], folder / "scans" / KEPT[1])
    cohort = cf.reconstruct_cohort(folder / "scans", study := folder / "study", execution=ONE)
    cf.encode_cohort(cohort, study / "latents.csv", execution=ONE)
    cf.save_prediction(cf.predict(cohort, execution=ONE), study / "predictions.csv")
    cf.simulate_all(cohort.only([GONE[0], KEPT[0]]), study / "ecg/simulation", ONE, size_mm=3, meshes=False)
    cf.export_cohort(cohort, study / "exported", ONE, only="clouds")
    cf.pack_cohort(cohort, study / "packed.npy", execution=ONE)
    cf.write_report(cohort, study / "report.html", execution=ONE, hearts=1)
    (folder / "key.csv").write_text(KEY)
    return folder


@pytest.fixture
def study(made, tmp_path):
    return shutil.copytree(made / "study", tmp_path / "study")


def listed(tmp_path, name):
    (tmp_path / "list.txt").write_text(f"{name}\n")
    return "--exclude", tmp_path / "list.txt"


def traces(folder, mark="7[12]x"):
    """The files that name those who are gone, in any encoding that our files or a spreadsheet's use."""

    def content(path):
        data = path.read_bytes()
        if data.startswith(b"PK"):
            with zipfile.ZipFile(io.BytesIO(data)) as archive:
                data = b"".join(map(archive.read, archive.namelist()))
        return data.replace(b"\0", b"")

    pattern = re.compile(f"scan[ _]?{mark}".encode())
    paths = folder.rglob("*")
    return [p.name for p in paths if pattern.search(p.name.encode() + (content(p) if p.is_file() else b""))]


def work_on(study):
    """Edit and save again as a user might, and leave what killed runs do."""
    codes = pd.read_csv(study / "latents.csv").assign(note=["", "", "twin of scan72x", "Müller"])
    codes.to_csv(study / "latents.csv", sep=";", decimal=",", index=False, encoding="utf-16")
    codes.to_excel(study / "my codes.xlsx", index=False)
    codes.to_parquet(study / "codes.parquet")
    for name in ("subjects.csv", "report_figures/cohort_subjects.csv"):
        pd.read_csv(study / name).assign(seen="yes").to_csv(study / name, index=False)
    with (study / "report.html").open("a") as page:
        page.write("<p>Checked</p>")
    (study / "unused.csv").write_text("subject,what,reason\nscan72x,series 3,no cine\n,1 file,unknown\n")
    shutil.copy(study / "packed.npy", study / ".partial-1-packed.npy")
    for stage in (study, study / "exported", *study.glob(".*.work")):
        (stage / ".staging/run").mkdir(parents=True)
        (stage / ".staging/run/scan72x.npz").touch()
        (stage / ".staging/running").write_text("scan72x")


@pytest.mark.parametrize("hidden_files", [True, False])
@pytest.mark.parametrize(("command", "name"), [("withdraw", "MRN1"), ("reconstruct", "SCAN72X")])
def test_no_trace_is_left_and_the_others_keep_their_edits(cli, made, study, tmp_path, command, name, hidden_files):
    work_on(study)
    for hidden in () if hidden_files else [path for path in study.rglob(".*") if path.is_dir()]:
        shutil.rmtree(hidden, ignore_errors=True)
    shells = np.array(read_packed(study / "packed.npy").shells[2:])
    arguments = [study] if command == "withdraw" else [made / "scans", "-o", study, "--jobs", 1]
    done = cli(command, *arguments, *listed(tmp_path, name), "--key", made / "key.csv")
    assert (done.code, traces(study)) == (0, [])
    assert "Withdrawn, and left out: 2." in done.err and "The rows of scan74x named someone listed" in done.err
    assert not [*study.glob("report.html"), *study.glob("report_figures/*.png"), *study.glob("*_explanation.npz")]

    assert cf.read_cohort(study).table[["subject", "seen"]].to_numpy().tolist() == [[each, "yes"] for each in KEPT]
    text = pd.read_csv(study / "latents.csv", sep=";", encoding="utf-16")
    for codes in (text, pd.read_excel(study / "my codes.xlsx"), pd.read_parquet(study / "codes.parquet")):
        assert (list(codes["subject"]), list(codes["note"])) == (KEPT, ["twin of a withdrawn subject", "Müller"])
    assert sorted(pd.read_csv(study / "report_figures/cohort_subjects.csv")["Subject"]) == KEPT
    if command == "withdraw":  # `reconstruct` accounts for its input afresh.
        assert (study / "unused.csv").read_text() == "subject,what,reason\n,1 file,unknown\n"
    assert np.array_equal(read_packed(study / "packed.npy").shells, shells)
    assert {path.stem for path in (study / "ecg/simulation").glob("scan*")} == {KEPT[0]}
    assert sorted(path.name for path in (study / "exported/clouds").iterdir()) == KEPT


def test_a_withdrawal_that_is_stopped_is_finished_by_the_next(made, tmp_path, stopping_at):
    how = cf.Execution(exclude=GONE)
    for moment in range(0, 400, 9):
        study = shutil.copytree(made / "study", tmp_path / "study")
        stopped = stopping_at(moment, lambda study=study: withdraw(study, how))
        withdraw(study, how)
        assert (traces(study), cf.read_cohort(study).subjects) == ([], KEPT)
        shutil.rmtree(study)
        if not stopped:
            break
    assert moment > 50 and not stopped


def test_a_command_that_only_reads_the_cohort_does_not_say_withdrawn(cli, made, study, tmp_path):
    done = cli(
        "export",
        study,
        "-o",
        study / "exported",
        "--only",
        "clouds",
        *listed(tmp_path, "MRN1"),
        "--key",
        made / "key.csv",
    )
    assert (done.code, traces(study / "exported"), cf.read_cohort(study).subjects) == (0, [], GONE + KEPT)
    assert "left out: 2." in done.err and "withdrawn" not in done.err.lower() and "cardioform withdraw" in done.err


def test_a_user_s_own_files_are_named_and_not_changed(cli, study, tmp_path):
    (own := study / "clinic.csv").write_text(text := "id,mi\nscan72x,1\nscan73x,0\n")
    (study / "scan72x.png").touch()
    done = cli("withdraw", study, *listed(study, "scan72x"))
    assert (own.read_text(), sorted(traces(study, "72x"))) == (text, ["clinic.csv", "list.txt", "scan72x.png"])
    assert "may hold someone listed: clinic.csv, scan72x.png." in done.err


def test_a_list_of_no_one_here_changes_nothing(cli, study, tmp_path, contents):
    before = contents(study)
    done = cli("withdraw", study, *listed(tmp_path, "subject\nMRN1"))
    assert (contents(study), "no one was left out" in done.err, "--key" in done.err) == (before, True, True)


def test_everyone_may_withdraw_and_a_packed_file_may_be_named(cli, made, study, tmp_path):
    pack = shutil.copy(study / "packed.npy", tmp_path)
    assert cli("withdraw", pack, *listed(tmp_path, GONE[1])).code == 0
    assert read_packed(pack).subjects == [GONE[0], *KEPT]
    assert cli("reconstruct", made / "scans", "-o", study, *listed(tmp_path, "\n".join(GONE + KEPT))).code == 2
    assert traces(study, r"7\dx") == []


def test_names_lead_to_one_person_s_scans_and_no_further(tmp_path):
    def reached(name, rows):
        (tmp_path / "key.csv").write_text(KEY + rows)
        names = with_other_names(cf.Execution(exclude={name}), tmp_path / "key.csv").exclude
        return [each for each in (*GONE, *KEPT, "1234567_20209_3_0") if each in names]

    assert reached("scan73x", "") == ["scan73x"]
    assert reached("scan72x", "1234567_20209_2_0,MRN1\n") == [*GONE, "1234567_20209_3_0"]
    with pytest.raises(cf.CardioformError, match="shares its PatientID with 31 others"):
        reached("scan72x", "".join(f"other{number},MRN1\n" for number in range(30)))
