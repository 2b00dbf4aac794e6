from dataclasses import replace

import numpy as np
import pytest
import pyvista as pv

from cardioform.anatomy.aha import segment_centre
from cardioform.anatomy.elements import boundary
from cardioform.anatomy.heart import SURFACES, Heart
from cardioform.anatomy.shell import RINGS, SPOKES, Shells, heart_from_shells
from cardioform.anatomy.tetmesh import Region, Surface
from cardioform.errors import CardioformError
from cardioform.meshing.build import affordable_jobs, mesh_heart, mesh_shells
from cardioform.meshing.distance import Grid
from cardioform.meshing.quality import element_quality, pinched_nodes, topology_fault
from cardioform.meshing.stuffing import Lattice
from cardioform.synthetic.ideal import ideal_shells

SHELLS = ideal_shells(np.random.default_rng(0), spread=0)[0]


def as_heart(shells):
    return heart_from_shells(Shells(shells[None], ("ED",)), np.random.default_rng(0), count=3000)


def mesh_of(shells, size_mm):
    return mesh_shells(dict(zip(SURFACES, shells, strict=False)), size_mm)


def hemisphere(radius):
    down, turn = np.meshgrid(np.linspace(0, np.pi / 2, RINGS), np.arange(SPOKES) * 2 * np.pi / SPOKES, indexing="ij")
    return radius * np.dstack([np.sin(down) * np.cos(turn), np.sin(down) * np.sin(turn), -np.cos(down)])


def assert_sound(solid):
    """Judged by VTK, not by the mesher's own checks."""
    grid = pv.UnstructuredGrid({pv.CellType.TETRA: solid.tets}, solid.nodes)
    skin = grid.extract_surface(algorithm="dataset_surface")
    assert skin.is_manifold
    assert skin.n_points - skin.n_cells / 2 == 2
    assert skin.connectivity()["RegionId"].max() == 0
    assert grid.compute_cell_sizes(length=False, area=False)["Volume"].min() > 0
    assert skin.n_cells == len(solid.faces)


@pytest.fixture(scope="module")
def meshed():
    return mesh_heart(as_heart(SHELLS), 2.0)


def test_a_heart_meshes_into_one_sound_piece_of_the_size_asked(meshed):
    mesh, measures = meshed
    assert_sound(mesh)
    assert measures["mean_edge_mm"] == pytest.approx(2.0, rel=0.05)
    assert 8 < measures["min_dihedral_deg"] < measures["max_dihedral_deg"] < 165
    assert np.ptp(mesh.nodes[mesh.surface == Surface.BASE, 2]) < 0.5
    assert set(mesh.face_surface) == set(Surface)


def test_the_volume_converges_to_that_of_a_hemispherical_wall():
    shells = np.stack([hemisphere(14), hemisphere(22)])
    exact = 2 / 3 * np.pi * (22**3 - 14**3) / 1000
    coarse, fine = (abs(mesh_of(shells, size)[1]["volume_ml"] / exact - 1) for size in (3, 1))
    assert fine < 0.005
    assert fine < coarse < 0.03


def test_a_thin_wall_is_brought_to_3_mm_and_the_repair_is_recorded():
    solid, measures = mesh_of(np.stack([hemisphere(20), hemisphere(21.5)]), 1.5)
    assert np.linalg.norm(solid.nodes[solid.surface == Surface.EPI], axis=1) == pytest.approx(23, abs=0.15)
    assert measures["repair_added_ml"] == pytest.approx(2 / 3 * np.pi * (23**3 - 21.5**3) / 1000, rel=0.05)


def test_the_basal_cut_is_recorded():
    epi = hemisphere(28)
    epi[-1, :, 2] += 6
    inner = hemisphere(20)
    measures = mesh_of(np.stack([inner, epi]), 1.5)[1]
    assert measures["cut_removed_ml"] == pytest.approx(np.pi * (28**2 - 20**2) * 6 / 1000, rel=0.05)


def test_the_rv_wall_is_3_mm_thick():
    solid, _ = mesh_of(0.6 * SHELLS, 1.5)
    outer, inner = (solid.nodes[solid.surface == tag] for tag in (Surface.EPI, Surface.RV_ENDO))
    outer = outer[outer[:, 0] > 30][::20]
    gaps = np.linalg.norm(outer[:, None] - inner, axis=2).min(axis=1)
    assert np.median(gaps) == pytest.approx(3, abs=0.15)


@pytest.mark.parametrize("seed", range(6))
def test_surfaces_that_cross_or_part_still_mesh(seed):
    rng = np.random.default_rng(seed)
    shells = ideal_shells(rng, spread=2)[seed % 2]
    for shell in shells:
        shell += rng.normal(0, 2, 3) + 2 * np.sin(shell @ rng.normal(0, 0.08, (3, 3)))
    solid, measures = mesh_of(shells, 2.5)
    assert_sound(solid)
    assert measures["volume_ml"] == pytest.approx(measures["wall_ml"], rel=0.03)


@pytest.mark.parametrize("seed", range(3))
def test_stuffing_any_field_keeps_its_angles_and_conforms(seed):
    grid = Grid(np.array([0.0, 0.0, -14.5]), 1.0, (16, 16, 16))
    field = np.pad(np.random.default_rng(seed).normal(size=(12, 12, 12)), 2, constant_values=-1).astype(np.float32)
    nodes, tets, on_surface, _ = Lattice.sample(grid, field, 1.0).stuff()
    measures, poor = element_quality(nodes, tets)
    assert not len(poor)
    assert measures["min_dihedral_deg"] > 9.3
    assert on_surface[boundary(tets, np.ones(len(nodes), bool))[0]].all()


def test_the_checks_find_a_pinch_a_flat_element_and_a_leak(meshed):
    bow_tie = np.array([[0, 1, 2, 3], [0, 4, 5, 6]], np.int32)
    assert list(pinched_nodes(boundary(bow_tie, np.ones(7, bool))[0], 7)) == [0]
    corner = np.vstack([np.zeros(3), np.eye(3)])
    assert element_quality(corner, bow_tie[:1])[0]["min_dihedral_deg"] == pytest.approx(54.74, abs=0.01)
    assert len(element_quality(corner * [1, 1, 0.05], bow_tie[:1])[1]) == 1
    mesh = meshed[0]
    assert topology_fault(mesh, 2) is None
    x, y, z = mesh.nodes[mesh.tets[:, 0]].T
    faces, face_tets = boundary(mesh.tets[(np.hypot(y, z) > 5) | (abs(x - 30) > 12)], np.ones(len(mesh.nodes), bool))
    surface = mesh.surface.copy()
    surface[faces[surface[faces] == 0]] = Surface.LV_ENDO
    assert topology_fault(replace(mesh, faces=faces, face_tets=face_tets, surface=surface), 2)


def test_coordinates_and_regions_follow_the_anatomy(meshed):
    mesh = meshed[0]
    x, y, z = mesh.nodes[mesh.tets].mean(axis=1).T
    middle = (abs(y) < 5) & (abs(z) < 5)
    assert set(mesh.region[middle & (x < 0)]) == {Region.LV}
    assert set(mesh.region[middle & (x > 0) & (x < 45)]) == {Region.SEPTUM}
    assert set(mesh.region[middle & (x > 45)]) == {Region.RV}
    assert set(mesh.aha[(abs(x) < 5) & (abs(z) < 5) & (y > 0)]) == {7}
    assert set(mesh.aha[mesh.region == Region.RV]) == {0}
    assert mesh.transmural[mesh.surface == Surface.LV_ENDO].max() == 0
    assert mesh.transmural[mesh.surface == Surface.EPI].min() == 1
    assert mesh.apex_base[mesh.nodes[:, 2].argmin()] == 0
    assert mesh.apex_base[mesh.surface == Surface.BASE] == pytest.approx(1, abs=0.01)
    anterior = mesh.rotation_deg[mesh.tets[mesh.aha == 7]]
    assert anterior.mean() == pytest.approx(segment_centre(7)[1], abs=3)


def test_fibres_turn_from_a_right_handed_helix_to_a_left_handed_one(meshed):
    mesh = meshed[0]
    x, y, z = mesh.nodes[mesh.tets].mean(axis=1).T
    lateral = (x < 0) & (abs(y) < 3) & (abs(z - 14) < 4)
    fibre, depth = mesh.fibre[lateral], (-x[lateral] - 26.5) / 7.5
    helix = np.degrees(np.arctan2(fibre[:, 2], -fibre[:, 1]))
    assert helix == pytest.approx(60 - 120 * depth, abs=10)
    assert mesh.sheet[lateral, 0] == pytest.approx(-1, abs=0.02)
    assert np.linalg.det(np.stack([mesh.fibre, mesh.sheet, mesh.normal], axis=1)) == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize(
    ("shells", "message"),
    [
        (SHELLS[[1, 0, 2]], "outside its epicardium"),
        (SHELLS + np.array([0, 0, 60])[:, None, None, None] * [1, 0, 0], "nowhere within"),
        (np.stack([SHELLS[0], SHELLS[1], 0.8 * SHELLS[0]]), "inside the LV"),
        (SHELLS / 10, "millimetres"),
    ],
)
def test_what_is_no_heart_is_refused(shells, message):
    with pytest.raises(CardioformError, match=message):
        mesh_of(shells, 3)


def test_a_blob_of_points_is_refused():
    points = np.random.default_rng(0).normal(0, 15, (1, 3, 3000, 3))
    with pytest.raises(CardioformError, match="cup"):
        mesh_heart(Heart(points, ("ED",), ("lv_endo", "lv_epi", "rv_endo"), np.eye(4)))


def test_a_mesh_too_big_for_memory_is_refused_with_a_size_that_fits():
    with pytest.raises(CardioformError, match=r"GB of memory.*--size of"):
        affordable_jobs(10_000, 0.1)


def test_thickening_the_field_removes_pinches():
    grid = Grid(np.array([0.0, 0.0, -14.5]), 1.0, (16, 16, 16))
    x, y, z = np.meshgrid(*map(grid.axis, range(3)), indexing="ij")
    ripples = np.sin(1.3 * x) + np.sin(1.1 * y) + np.sin(1.2 * z) + 1
    lattice = Lattice.sample(
        grid, np.minimum(ripples / 2, 6 - np.sqrt((x - 8) ** 2 + (y - 8) ** 2 + (z + 7) ** 2)), 1.0
    )
    counts = []
    for _ in range(12):
        nodes, tets, on_surface, _ = lattice.stuff()
        pinched = pinched_nodes(boundary(tets, on_surface)[0], len(nodes))
        lattice.thicken(nodes[pinched], 0.1)
        counts.append(len(pinched))
    assert counts[0] > 0 == counts[-1]
