import numpy as np
import pytest
import pyvista
from fixtures.beat import beating_cohort, volume_ml

from cardioform.anatomy.frame import transform
from cardioform.formats.meshes.vtk import write_polydata


@pytest.mark.parametrize(("suffix", "frame"), [("vtp", "source"), ("ply", "heart")])
def test_an_export_opens_in_pyvista_where_the_heart_is(make_cohort, cli, tmp_path, suffix, frame):
    cohort, out = make_cohort(tmp_path / "study", ["a", "b-broken"]), tmp_path / "out"
    assert cli("export", cohort.folder, "-o", out, "--format", suffix, "--frame", frame).code == 0
    assert len(list(out.glob(f"*/*/*.{suffix}"))) == 12
    heart = cohort.heart("a")
    matrix = heart.to_source if frame == "source" else np.eye(4)
    cloud = pyvista.read(out / f"clouds/a/rv_endo_ES.{suffix}")
    assert np.allclose(cloud.points, transform(matrix, heart.cloud("ES", "rv_endo")), atol=1e-4)

    surface = pyvista.read(out / f"surfaces/a/lv_endo_ED.{suffix}")
    rim = surface.extract_feature_edges(boundary_edges=True, feature_edges=False, manifold_edges=False)
    assert rim.n_points == 64, "it is open at the rim alone"
    # Positive only if the triangles face outwards, even in a mirrored source.
    volume_ml = np.linalg.det((surface.points - rim.points.mean(axis=0))[surface.regular_faces]).sum() / 6000
    assert volume_ml == pytest.approx(cohort.table["lv_edv_ml"][0] * abs(np.linalg.det(matrix)), rel=0.02)


def test_exported_surfaces_reconstruct_to_the_same_heart(make_cohort, cli, tmp_path):
    from cardioform.formats.folders.cohort import read_cohort

    first = make_cohort(tmp_path / "first", ["a"])
    assert cli("export", first.folder, "-o", tmp_path / "out", "--frame", "heart", "--only", "surfaces").code == 0
    assert not (tmp_path / "out/clouds").exists()
    assert cli("reconstruct", tmp_path / "out/surfaces", "-o", tmp_path / "again").code == 0
    columns = ["lv_edv_ml", "lv_esv_ml", "rv_edv_ml", "lv_mass_g"]
    assert np.allclose(read_cohort(tmp_path / "again").table[columns], first.table[columns], rtol=0.03)


def test_ras_is_labelled_as_3d_slicer_reads_it(tmp_path):
    for suffix in ("ply", "vtp"):
        write_polydata(np.eye(3), np.array([[0, 1, 2]]), tmp_path / f"a.{suffix}", ras=True)
    assert b"comment SPACE=RAS\n" in (tmp_path / "a.ply").read_bytes()
    assert list(pyvista.read(tmp_path / "a.vtp").field_data["SPACE"]) == ["RAS"]


def test_a_beat_plays_in_order_of_time(cli, tmp_path):
    cohort = beating_cohort(tmp_path / "study", {"a&b": {}, "untimed": {"beat": {"timed": False, "count": 8}}})
    assert cli("export", cohort.folder, "-o", tmp_path / "out", "--jobs", 1).code == 0
    assert pyvista.get_reader(tmp_path / "out/beats/untimed.pvd").time_values == list(range(1, 9))
    series = pyvista.get_reader(tmp_path / "out/beats/a&b.pvd")
    assert series.time_values == list(range(0, 900, 36))
    for time_ms in series.time_values:
        series.set_active_time_value(time_ms)
        lv, _, _ = series.read()
        assert lv.fill_holes(1000).compute_normals().volume / 1000 == pytest.approx(volume_ml(time_ms), rel=0.01)
    still, moving = (
        tmp_path / "out" / name for name in ("surfaces/a&b/lv_epi_ES.vtp", "beats/a&b/lv_epi_frame010.vtp")
    )
    assert still.read_bytes() == moving.read_bytes()
