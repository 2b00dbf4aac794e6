import numpy as np
import pandas as pd
import pytest
import pyvista

from cardioform.anatomy.frame import transform
from cardioform.anatomy.heart import SURFACES
from cardioform.anatomy.measures import measure
from cardioform.anatomy.phases import PHASES
from cardioform.anatomy.shell import FACES, closed, normals, sample, volume_ml
from cardioform.anatomy.thickness import clearance_mm
from cardioform.errors import CardioformError
from cardioform.formats.scans.discovery import find_sources
from cardioform.formats.scans.reader import ReadOptions
from cardioform.reconstruction.clouds import shells_from_clouds
from cardioform.study.hearts.subject import reconstruct_subject


@pytest.fixture(scope="module")
def rows(truth, place):
    """(phase, n, 4), shuffled within each phase."""
    rng = np.random.default_rng(0)
    points = transform(place, sample(truth, 2500, rng)).reshape(2, -1, 3)
    labels = np.broadcast_to(np.repeat([1, 2, 3], 2500)[:, None], (2, 7500, 1))
    return np.concatenate([points, labels], axis=2)[:, rng.permutation(7500)]


def clouds_of(path):
    (source,) = find_sources(path)
    return source.reader.read(source, ReadOptions())


def test_papers_array_of_ed_and_es_gives_the_heart(rows, truth, place, distance_mm, tmp_path):
    np.save(tmp_path / "h.npy", rows.reshape(-1, 4))
    subject = reconstruct_subject(tmp_path / "h.npy")
    assert (subject.heart.phases, subject.values["base"], subject.warnings) == (PHASES, "as given", ())
    assert distance_mm(subject.heart, truth) < 0.4
    np.testing.assert_allclose(subject.heart.to_source[:3, :3], place[:3, :3], atol=0.02)


def test_array_of_one_phase_is_not_split(rows, tmp_path):
    ordered = rows[0][np.argsort(rows[0][:, 3], kind="stable")]
    np.save(tmp_path / "h.npy", np.concatenate([ordered[::2], ordered[1::2]]))
    assert {phase for phase, _ in clouds_of(tmp_path)} == {"ED"}


@pytest.mark.parametrize("how", [{}, {"sep": ";", "decimal": ","}, {"header": False}])
def test_csv_is_read_as_users_save_it(how, rows, tmp_path):
    table = pd.DataFrame(rows[0][:900], columns=["X", "Y", "Z", "Label"])
    table.astype({"Label": int}).to_csv(tmp_path / "h_ED.csv", index=False, **how)
    (tmp_path / "outcomes.csv").write_text("subject,group\nh,1\n")
    np.testing.assert_allclose(clouds_of(tmp_path)["ED", "lv_epi"], table[table["Label"] == 2].iloc[:, :3])


@pytest.mark.parametrize("suffix", ["vtk", "vtp", "ply", "stl", "obj"])
def test_surfaces_are_read_by_their_names(suffix, truth, tmp_path):
    for p, s in np.ndindex(2, 3):
        mesh = pyvista.PolyData.from_regular_faces(truth[p, s].reshape(-1, 3), FACES)
        mesh.save(tmp_path / f"h 1_{SURFACES[s]}_{PHASES[p]}.{suffix}")
    clouds = clouds_of(tmp_path)
    assert list(clouds) == [(phase, surface) for phase in PHASES for surface in SURFACES]
    assert np.abs(clearance_mm(truth[1, 2], clouds["ES", "rv_endo"][::20])).mean() < 0.1


def test_closed_surface_keeps_its_volume(truth, place, tmp_path):
    vertices, faces = closed(truth[0, 0])
    pyvista.PolyData.from_regular_faces(transform(place, vertices), faces).save(tmp_path / "lv_endo.stl")
    subject = reconstruct_subject(tmp_path)
    assert subject.values["base"] == "levelled"
    assert measure(subject.heart)["lv_edv_ml"] == pytest.approx(volume_ml(truth[0, 0]), rel=0.02)


def test_epicardium_of_both_ventricles_gives_that_of_the_lv(truth):
    rng = np.random.default_rng(0)
    endo, epi, rv = sample(truth[0], 6000, rng)
    rv_outside = sample(truth[0, 2] + 3 * normals(truth[0, 2]), 6000, rng)
    outer = np.vstack([epi[clearance_mm(truth[0, 2], epi) > 3], rv_outside[clearance_mm(truth[0, 1], rv_outside) > 1]])
    shells = shells_from_clouds({("ED", "lv_endo"): endo, ("ED", "lv_epi"): outer, ("ED", "rv_endo"): rv})[0].vertices
    assert volume_ml(shells[0, 1]) == pytest.approx(volume_ml(truth[0, 1]), rel=0.04)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda rows: rows * [0.1, 0.1, 0.1, 1], "units"),
        (lambda rows: rows[:, :3], "no labels"),
        (lambda rows: rows[:100], "at least"),
        (lambda rows: rows[:, :2], "shape"),
        (lambda rows: rows * [np.nan, 1, 1, 1], "not numbers"),
        (lambda rows: np.column_stack([rows[:, :3], np.array([0, 2, 1, 3])[rows[:, 3].astype(int)]]), "outside lv_epi"),
    ],
)
def test_bad_cloud_fails_with_its_cause(spoil, cause, rows, tmp_path):
    np.save(tmp_path / "h.npy", spoil(rows[0]))
    with pytest.raises(CardioformError, match=cause):
        reconstruct_subject(tmp_path)


@pytest.mark.parametrize("suffix", ["vtk", "ply", "npy"])
def test_damaged_file_fails_without_its_path(suffix, tmp_path):
    (tmp_path / f"secret_lv_endo.{suffix}").write_bytes(b"not a surface at all\n" * 20)
    with pytest.raises(CardioformError) as raised:
        clouds_of(tmp_path)
    assert "secret" not in str(raised.value)
