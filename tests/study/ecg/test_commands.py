import shutil
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import pyvista as pv
import wfdb
from fixtures.ecg import DTI004_MM, drawn_leads

from cardioform.anatomy.chest import upright
from cardioform.anatomy.ecg import ECG, ELECTRODES, LEADS
from cardioform.anatomy.heart import Heart
from cardioform.anatomy.shell import Shells, heart_from_shells
from cardioform.formats.ecg.records import read_ecg, write_ecg
from cardioform.formats.folders.cohort import heart_path, read_cohort, write_heart
from cardioform.formats.folders.stage import write_manifest
from cardioform.formats.tables.write import read_table, write_table
from cardioform.report.page import write_page
from cardioform.report.simulation import simulation_sections
from cardioform.runner.execution import Execution
from cardioform.runner.outputs import current_subjects
from cardioform.study.ecg.cases import subject_torso
from cardioform.study.ecg.compare import compare
from cardioform.study.ecg.simulate import simulate_all
from cardioform.synthetic.ideal import ideal_shells

QUICK = ("--size", 3, "--jobs", 1)


def make_cohort(folder, hearts, **columns):
    for subject, heart in hearts.items():
        write_heart(heart, heart_path(folder, subject))
    write_manifest(folder, "cohort", {"settings": {}})
    table = {"subject": list(hearts), "status": "ok", "message": ""} | columns
    write_table(pd.DataFrame(table), folder / "subjects.csv")
    return folder


@pytest.fixture(scope="module")
def heart():
    rng = np.random.default_rng(0)
    return heart_from_shells(Shells(ideal_shells(rng, spread=0)), rng, count=2000)


@pytest.fixture(scope="module")
def cohort(heart, tmp_path_factory):
    return make_cohort(
        tmp_path_factory.mktemp("cohort"), {"007": heart, "a<b c": heart}, height_cm=180, weight_kg=[90, None]
    )


@pytest.fixture(scope="module")
def simulated(cohort):
    simulate_all(cohort, cohort / "simulation", Execution(jobs=1), size_mm=3)
    return cohort / "simulation"


def test_simulate_writes_activation_and_the_ecg_in_three_forms(simulated):
    table = read_table(simulated / "subjects.csv")
    assert list(table["conduction"]) == ["healthy default"] * 2
    assert list(table["electrodes"]) == ["default torso, body-sized", "default torso"]
    grid = pv.read(simulated / "007.vtu")
    assert np.ptp(grid["activation_ms"]) == pytest.approx(table["activation_ms"][0], abs=0.06)
    assert "conduction: healthy default" in grid.field_data
    assert {"fibre", "sheet", "normal", "aha", "region", "transmural", "surface"} <= set(grid.array_names)
    ecg = pd.read_csv(simulated / "007.csv")
    assert list(ecg) == ["time_ms", *LEADS]
    assert 340 < table["qt_ms"][0] < len(ecg) and "no P wave" in (simulated / "007.svg").read_text()
    record = wfdb.read_record(simulated / "007", layout="uniform")
    assert record.metadata.fs == 1000
    assert [(signal.name, signal.units) for signal in record.metadata.signals] == [(lead, "mV") for lead in LEADS]
    assert np.array(record.signals.values) == pytest.approx(ecg[list(LEADS)].to_numpy(), abs=6e-4)
    assert [wfdb.read_record(path, layout="uniform").metadata.n_signals for path in simulated.glob("a_b*.hea")] == [12]
    assert any("a<b c" in (text.text or "") for text in ElementTree.parse(simulated / "a<b c.svg").iter())


@pytest.mark.parametrize("file_format", ["vtu", "carp"])
def test_meshing_first_gives_the_same_ecg(cli, cohort, simulated, tmp_path, file_format):
    assert cli("mesh", cohort, "-o", tmp_path / "meshes", "--format", file_format, *QUICK).code == 0
    assert cli("simulate", tmp_path / "meshes", "-o", tmp_path / "ecgs", "--jobs", 1, "--no-meshes").code == 0
    direct, staged = (pd.read_csv(folder / "007.csv")[list(LEADS)][:70] for folder in (simulated, tmp_path / "ecgs"))
    assert staged.to_numpy() == pytest.approx(direct.to_numpy(), abs=1e-4 if file_format == "vtu" else 0.3)
    assert not list((tmp_path / "ecgs").glob("*.vtu"))
    if file_format == "carp":
        grid = pv.read(simulated / "007.vtu")
        lines = {
            end: (tmp_path / f"meshes/007.{end}").read_text().splitlines()
            for end in ("pts", "elem", "lon", "roots.vtx")
        }
        assert lines["pts"][0] == str(grid.n_points)
        assert np.loadtxt(lines["pts"][1:]) == pytest.approx(1000 * np.array(grid.points), abs=0.01)
        assert lines["elem"][0] == str(grid.n_cells)
        assert lines["elem"][1].split()[:5] == ["Tt", *map(str, grid.cells[1:5])]
        assert [int(line[-1]) for line in lines["elem"][1:]] == list(grid["region"])
        assert (lines["lon"][0], len(lines["lon"]), len(lines["lon"][1].split())) == ("2", grid.n_cells + 1, 6)
        assert lines["roots.vtx"] == ["7", "intra", *map(str, grid.field_data["roots"])]
        electrodes = np.loadtxt(tmp_path / "meshes/007.electrodes.pts", skiprows=1)
        assert electrodes == pytest.approx(1000 * grid.field_data["electrodes"], abs=0.01)


def test_users_meshes_are_simulated_and_a_bad_one_stops_no_other(cli, simulated, tmp_path):
    ours = pv.read(simulated / "a<b c.vtu")
    (folder := tmp_path / "own").mkdir()
    ours.rotate_x(70).scale(0.1).save(folder / "turned.vtu")
    plain = pv.UnstructuredGrid(ours.cells, ours.celltypes, ours.points / 10)
    plain.save(folder / "untagged.vtk")
    skin = ours.extract_surface(algorithm="dataset_surface")
    triangles = skin["vtkOriginalPointIds"][skin.regular_faces]
    mixed = pv.UnstructuredGrid({5: triangles, 10: ours.cells_dict[10]}, plain.points)
    mixed.cell_data["Class"] = np.r_[ours["surface"][triangles].max(axis=1), np.zeros(ours.n_cells, int)]
    mixed.save(folder / "triangles.vtk")
    (folder / "broken.vtu").write_text("no mesh")
    assert cli("simulate", folder, "-o", tmp_path / "out", "--unit", "cm", "--jobs", 1).code == 1
    table = read_table(tmp_path / "out/subjects.csv").set_index("subject")
    assert list(table["status"]) == ["failed", "ok", "ok", "failed"]
    assert "no tags" in table["message"]["untagged"]
    assert str(tmp_path) not in "".join(table["message"])
    expected = read_table(simulated / "subjects.csv").iloc[1]
    assert list(table["axis_deg"].dropna()) == pytest.approx([expected["axis_deg"]] * 2, abs=8)
    assert list(table["qrs_ms"].dropna()) == pytest.approx([expected["qrs_ms"]] * 2, abs=5)


def test_settings_hold_for_all_subjects_or_for_one(cli, cohort, simulated, tmp_path):
    rows = [
        f"{name.lower()};{x};{y};{z}".replace(".", ",")
        for name, (x, y, z) in zip(ELECTRODES, DTI004_MM * 1.5, strict=True)
    ]
    (tmp_path / "leads.csv").write_text("\n".join(["Measured", "name;x;y;z", *rows[::-1]]))
    (tmp_path / "settings.toml").write_text(
        'electrodes = "leads.csv"\n[subjects.007]\nroots.lv_septum = false\nroots.rv_septum.delay_ms = 40\n'
        "[[subjects.007.scar]]\nsegments = [4, 10]\ndepth = [0, 0.5]\n"
    )
    assert cli("simulate", cohort, "-o", tmp_path / "out", "--settings", tmp_path / "settings.toml", *QUICK).code == 0
    table, usual = (read_table(folder / "subjects.csv") for folder in (tmp_path / "out", simulated))
    assert list(table["conduction"]) == ["custom", "healthy default"]
    assert list(table["scar_pct"] > 0) == [True, False]
    assert table["activation_ms"][1] == usual["activation_ms"][1] != table["activation_ms"][0]
    grid = pv.read(tmp_path / "out/007.vtu")
    assert grid.field_data["electrodes"] == pytest.approx(DTI004_MM * 1.5)
    assert len(grid.field_data["roots"]) == 6
    assert str(tmp_path) not in (tmp_path / "out/simulation.json").read_text()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("fiber_cm_s = 50", "Did you mean fibre_cm_s"),
        ("fibre_cm_s = 0.67", "from 2 to 500"),
        ("drug.ikr = 50", "from 0 to 1"),
        ("drug.iks = 0.5", "Did you mean ikr"),
        ("heart_rate_bpm = 170\ndrug.ikr = 0.9", "Block less"),
        ('orientation = "random"', "typical or varied"),
        ("orientation = 5", "three angles"),
        ("fibre_cm_s: 50", "not a TOML"),
        ("[[scar]]\nsegments = [18]", "1 to 17"),
        ("[[scar]]\ndepth = [0, 1]", "segments"),
        ("roots.lv_setpum = false", "Did you mean lv_septum"),
        ("roots.new.delay_ms = 3", "wall"),
        ("[subjects.7]\nweight_kg = 70", "'7'"),
        ('torso = "absent.stl"', "no absent.stl"),
    ],
)
def test_wrong_settings_are_refused_before_any_work(cli, cohort, tmp_path, text, message):
    (tmp_path / "settings.toml").write_text(text)
    result = cli("simulate", cohort, "-o", tmp_path / "out", "--settings", tmp_path / "settings.toml")
    assert (result.code, message in result.err, (tmp_path / "out").exists()) == (2, True, False)


def test_an_lv_alone_meshes_but_has_no_ecg_and_a_blob_fails_alone(cli, heart, tmp_path):
    blob = Heart(np.random.default_rng(0).normal(0, 30, heart.points.shape), heart.phases, heart.surfaces, np.eye(4))
    folder = make_cohort(tmp_path / "cohort", {"lv": heart.select(surfaces=["lv_endo", "lv_epi"]), "blob": blob})
    assert cli("mesh", folder, "-o", tmp_path / "meshes", "--phase", "ES", *QUICK).code == 1
    assert [path.name for path in (tmp_path / "meshes").glob("*.vtu")] == ["lv.vtu"]
    result = cli("simulate", tmp_path / "meshes", "-o", tmp_path / "ecgs", "--jobs", 1)
    assert (result.code, "needs both ventricles" in result.err) == (2, True)


def test_the_report_shows_maps_and_ecgs_of_current_hearts_only(cohort, simulated, heart, tmp_path):
    copy = shutil.copytree(cohort, tmp_path / "copy")
    write_heart(heart.select(["ED"]), heart_path(copy, "a<b c"))
    subjects = current_subjects(copy / "simulation", read_cohort(copy))
    assert subjects == ["007"]
    sections = simulation_sections(copy / "simulation", subjects, read_cohort(copy), shareable=True)
    maps, sheet, *_ = sections[0].blocks
    assert [scene.label for scene in maps.scenes] == ["007"]
    assert sheet.data["V1"].tolist() == pd.read_csv(simulated / "007.csv")["V1"].tolist()
    write_page(sections, tmp_path / "shared.html", shareable=True)
    assert ">007" not in (tmp_path / "shared.html").read_text()


def test_compare_tells_slowed_ecgs_from_alike_ones(cli, tmp_path):
    rng = np.random.default_rng(0)
    for name, stretch in (("real", 1), ("alike", 1), ("slow", 1.25)):
        for index in range(20):
            length = stretch * rng.normal(90, 4)
            wave = np.sin(2 * np.pi * np.arange(int(length)) / length)
            write_ecg(ECG(np.outer(rng.normal(1, 0.1, 8), wave)), tmp_path / name / f"{index}.csv")
    assert cli("compare", tmp_path / "real", tmp_path / "slow", "-o", tmp_path / "slow.csv").code == 0
    table = pd.read_csv(tmp_path / "slow.csv").set_index("quantity").loc[["I", "II", "V1", "V6"]]
    assert (table["p_value"] < 0.01).all()
    assert (table["mmd2_half_size"] > table["mmd2_halves_p95"]).all()
    assert "MMD by lead" in (tmp_path / "slow.html").read_text()
    printed = cli("compare", tmp_path / "real", tmp_path / "alike").out.split("\n\n")[1].splitlines()
    assert np.median([float(line.split()[4]) for line in printed[1:]]) > 0.05


def test_compare_gives_means_and_sds_without_withdrawn_subjects(cli, heart, tmp_path):
    hearts = dict.fromkeys("abcde", heart)
    real = make_cohort(tmp_path / "real", hearts, lv_edv_ml=[100, 110, 120, 130, 999])
    other = make_cohort(tmp_path / "other", hearts, lv_edv_ml=[110, 121, 132, 143, 0])
    (tmp_path / "withdrawn.txt").write_text("e\n")
    assert cli("compare", real, other, "-o", tmp_path / "out", "--exclude", tmp_path / "withdrawn.txt").code == 0
    row = pd.read_csv(tmp_path / "out/comparison.csv").iloc[0]
    found = row[["n_real", "real_mean", "real_sd", "other_p50", "mean_difference_pct", "sd_difference_pct"]]
    assert list(found) == pytest.approx([4, 115, 12.91, 126.5, 10, 10], abs=0.01)
    assert cli("compare", real, other, "-o", real / "subjects.csv").code == 2


def test_a_warning_follows_its_subject_into_meshes_and_simulations(cli, heart, tmp_path):
    warning = "The mask is in two pieces."
    cohort = make_cohort(tmp_path / "cohort", {"a": heart, "b": heart}, status=["warning", "ok"], message=[warning, ""])
    cli("mesh", cohort, "-o", tmp_path / "meshes", *QUICK)
    cli("simulate", tmp_path / "meshes", "-o", tmp_path / "staged", "--jobs", 1, "--no-meshes")
    for _ in range(2):
        cli("simulate", cohort, "-o", tmp_path / "direct", "--no-meshes", *QUICK)
    for folder in ("meshes", "staged", "direct"):
        table = read_table(tmp_path / folder / "subjects.csv")
        assert list(table["message"].str.count(warning)) == [1, 0] and table["status"][0] == "warning"
        assert (table["message"][0].removeprefix(warning).strip()) == table["message"][1]


def recorded(folder, start_ms, end_ms, **shape):
    """Part of eight people's noisy ECGs, whose QRS complexes start at 0, 800 ms and so on."""
    for index in range(8):
        rng = np.random.default_rng(index)
        leads = rng.normal(1, 0.1, (8, 1)) * drawn_leads(np.arange(start_ms, end_ms), **shape)
        write_ecg(ECG(leads + rng.normal(0, 0.005, leads.shape)), folder / f"{index}.csv")
    return folder


@pytest.mark.parametrize("part", [(-200, 500), (-170, 90), (0, 890), (-300, 4000)], ids=["beat", "PQ", "two", "strip"])
def test_compare_sets_qrs_against_qrs_whatever_else_was_recorded(tmp_path, part):
    table = compare(recorded(tmp_path / "long", *part), recorded(tmp_path / "qrs", -5, 95)).set_index("quantity")
    assert list(table.index) == ["qrs_ms", "axis_deg", *LEADS]
    assert table["p_value"][list(LEADS)].median() > 0.05


def test_compare_finds_a_long_qt_in_the_beats_alone_and_in_pairs(cli, tmp_path):
    usual, long = recorded(tmp_path / "usual", -200, 540), recorded(tmp_path / "long", -200, 540, qt_ms=440)
    table = compare(usual, long).set_index("quantity")
    assert table["p_value"]["V5 beat"] < 0.01 < table["p_value"]["V5"]
    (long / "0.csv").write_text("spoilt")
    (long / "1.csv").rename(long / "stranger.csv")
    result = cli("compare", usual, long, "--paired", "-o", tmp_path / "paired.csv")
    row = pd.read_csv(tmp_path / "paired.csv").set_index("quantity").loc["qt_ms"]
    assert (row["pairs"], row["mean_difference"]) == pytest.approx((6, 60), abs=0.9)
    assert "1 of the 7 records are left out" in result.err and "2 subjects are on one side only" in result.err


def test_a_scanned_or_virtual_heart_keeps_its_orientation_through_a_mesh(cli, heart, tmp_path):
    to_source = np.eye(4)
    to_source[:3, :3] = upright((20, 45, 5))
    lying = replace(heart, to_source=to_source)
    cohort = make_cohort(
        tmp_path / "cohort", {"a": lying, "b": lying}, geometry=["sform", "pixdim"], heart_rate_bpm=[120, None]
    )
    cli("mesh", cohort, "-o", tmp_path / "meshes", "--format", "carp", *QUICK)
    table = simulate_all(tmp_path / "meshes", tmp_path / "out", Execution(jobs=1), meshes=False)
    assert list(table["orientation"]) == ["scan", "typical"] and list(table["simulated_rate_bpm"]) == [120, 60]
    assert list(table.loc[0, ["apex_down_deg", "apex_forward_deg", "turn_deg"]]) == [20, 45, 5]
    chosen = simulate_all(
        tmp_path / "meshes", tmp_path / "fast", Execution(jobs=1, where="heart_rate_bpm>100"), meshes=False
    )
    assert list(chosen["subject"]) == ["a"]
    write_manifest(cohort, "cohort", {"settings": {"method": "generated"}})
    assert len({subject_torso(read_cohort(cohort), subject).orientation for subject in "ab"}) == 2


def test_fit_writes_what_simulate_repeats_and_a_withdrawal_deletes(cli, cohort, simulated, tmp_path):
    write_ecg(read_ecg(simulated / "007.csv"), tmp_path / "ecgs/7.csv")
    result = cli("fit", cohort, "--ecgs", tmp_path / "ecgs", "-o", tmp_path / "fit", "--fits", 3, *QUICK)
    assert result.code == 0 and "1 of the 2 subjects have no record" in result.err
    (row,) = read_table(tmp_path / "fit/subjects.csv").itertuples()
    assert row.subject == "007" and min(row.qrs_r, row.t_r) > 0.95 and row.qrs_error_pct < 25
    fitted, record = (pd.read_csv(tmp_path / f"fit/007{end}.csv") for end in ("", "_recorded"))
    assert list(fitted) == list(record) and fitted["time_ms"].equals(record["time_ms"])
    assert pv.read(tmp_path / "fit/007.vtu")["activation_spread_ms"].min() > 0
    cli("simulate", cohort, "-o", tmp_path / "again", "--settings", tmp_path / "fit/007.toml", "--no-meshes", *QUICK)
    assert pd.read_csv(tmp_path / "again/007.csv")[:400].to_numpy() == pytest.approx(fitted[:400].to_numpy(), abs=1e-4)
    (tmp_path / "withdrawn.txt").write_text("007\n")
    cli("fit", cohort, "--ecgs", tmp_path / "ecgs", "-o", tmp_path / "fit", "--exclude", tmp_path / "withdrawn.txt")
    assert not list((tmp_path / "fit").glob("007*"))


def test_a_mirrored_mesh_is_flagged(cli, simulated, tmp_path):
    ours = pv.read(simulated / "a<b c.vtu")
    for name, signs in (("plain", [1, 1, 1]), ("mirrored", [1, 1, -1])):
        mesh = pv.UnstructuredGrid(ours.cells, ours.celltypes, ours.points * signs)
        mesh["surface"] = ours["surface"]
        mesh.save(tmp_path / f"{name}.vtu")
    cli("simulate", tmp_path, "-o", tmp_path / "out", "--jobs", 1)
    table = read_table(tmp_path / "out/subjects.csv").set_index("subject")
    assert table["status"].to_dict() == {"mirrored": "warning", "plain": "ok"}
    assert "mirror image" in table["message"]["mirrored"]
