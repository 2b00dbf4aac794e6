from dataclasses import replace

import numpy as np
import pytest
import pyvista as pv
from scipy.spatial.transform import Rotation

from cardioform.anatomy.frame import transform
from cardioform.anatomy.shell import Shells, heart_from_shells
from cardioform.anatomy.tetmesh import Surface, TaggedMesh
from cardioform.electrophysiology.conduction import ROOTS, Conduction, Root, Scar
from cardioform.electrophysiology.simulation import simulate
from cardioform.electrophysiology.torso import REFERENCE_MM, Torso
from cardioform.errors import CardioformError
from cardioform.meshing.build import mesh_heart
from cardioform.meshing.tagged import adopt
from cardioform.synthetic.ideal import ideal_shells

MOVED = np.eye(4)
MOVED[:3] = np.column_stack([Rotation.from_euler("xyz", [100, 20, -50], degrees=True).as_matrix(), [40, -300, 90]])


@pytest.fixture(scope="module")
def mesh():
    rng = np.random.default_rng(0)
    return mesh_heart(heart_from_shells(Shells(ideal_shells(rng, spread=0)), rng, count=3000, to_source=MOVED))[0]


@pytest.fixture(scope="module")
def healthy(mesh):
    return simulate(mesh)


def test_a_healthy_heart_has_a_normal_qrs(healthy):
    assert 65 < healthy.qrs_ms < 110
    assert -30 < healthy.ecg.axis_deg < 90
    assert healthy.ecg.lead("V1").sum() < 0 < healthy.ecg.lead("V6").sum()
    assert 0.5 < np.abs(healthy.ecg.leads_mv).max() < 4
    assert np.abs(healthy.ecg.leads_mv[:, [0, -1]]).max() < 0.02


def test_without_the_lv_roots_there_is_left_bundle_branch_block(mesh, healthy):
    blocked = simulate(mesh, Conduction(roots={name: root for name, root in ROOTS.items() if root.wall != "lv"}))
    assert blocked.qrs_ms > healthy.qrs_ms + 30
    assert blocked.ecg.r_share[0] < 0.25
    assert blocked.ecg.r_share[5] > 0.9
    assert blocked.ecg.lead("V6").argmax() > 60


def test_halving_every_speed_doubles_every_time(mesh, healthy):
    roots = {name: replace(root, delay_ms=2 * root.delay_ms) for name, root in ROOTS.items()}
    slow = simulate(mesh, Conduction(33.5, 15, 8.5, 60, roots))
    assert slow.activation_ms == pytest.approx(2 * healthy.activation_ms, abs=0.2)


def test_a_root_fires_where_and_when_it_is_told(mesh):
    result = simulate(mesh, Conduction(roots={"paced": Root("lv", 0.5, 180, delay_ms=15)}))
    first = np.argmin(result.activation_ms)
    assert result.activation_ms[first] == 15
    assert mesh.nodes[first] == pytest.approx([-25, 0, -6], abs=3)


def test_dead_scar_is_never_activated_and_leaves_no_injury_current(mesh, healthy):
    scarred = simulate(mesh, Conduction(scar=(Scar((7, 8, 13, 14, 17)),)))
    dead = np.isin(mesh.aha, [7, 8, 13, 14, 17])
    assert np.isnan(scarred.activation_ms[mesh.tets[dead]]).mean() > 0.8
    assert np.isfinite(scarred.activation_ms[mesh.tets[~dead]]).mean() > 0.999
    assert np.abs(scarred.ecg.leads_mv[:, -1]).max() < 0.02
    assert scarred.ecg.lead("V4").sum() < healthy.ecg.lead("V4").sum()


def test_slow_scar_holds_only_between_its_depths(mesh, healthy):
    slowed = simulate(mesh, Conduction(scar=(Scar((11, 12), (0.5, 1), 0.25),)))
    delay = slowed.activation_ms - healthy.activation_ms
    lateral = np.unique(mesh.tets[np.isin(mesh.aha, [11, 12])])
    assert delay.min() > -0.1
    assert np.median(delay[lateral[mesh.surface[lateral] == Surface.LV_ENDO]]) < 0.1
    assert np.median(delay[lateral[mesh.surface[lateral] == Surface.EPI]]) > 15


@pytest.mark.parametrize("scale", [0.7, 1.6])
def test_the_default_torso_keeps_its_clearance_around_any_heart(mesh, scale):
    sized = replace(mesh, nodes=scale * mesh.nodes)
    assert Torso().place(sized)[1] == pytest.approx(REFERENCE_MM[:, 3], abs=0.01)
    assert Torso(170, 4 * 70).place(sized)[1] == pytest.approx(2 * REFERENCE_MM[:, 3], abs=0.01)
    assert Torso(170, 10).place(sized)[1].min() == pytest.approx(30, abs=0.01)


def test_given_electrodes_are_in_source_coordinates(mesh, healthy):
    assert Torso(electrodes=transform(MOVED, healthy.electrodes)).place(mesh)[0] == pytest.approx(healthy.electrodes)
    for wrong in (healthy.electrodes / 10, healthy.electrodes * 1000):
        with pytest.raises(CardioformError, match="millimetres"):
            Torso(electrodes=wrong, coordinates="heart").place(mesh)


def test_chest_electrodes_behind_the_heart_are_refused(mesh, healthy):
    with pytest.raises(CardioformError, match="behind the heart"):
        Torso(electrodes=-1.2 * healthy.electrodes, coordinates="heart").place(mesh)


def test_electrodes_land_on_a_given_torso(mesh):
    skin = pv.Sphere(radius=150, center=(10, 0, 0))
    triangles = transform(MOVED, np.array(skin.points)[skin.regular_faces])
    placed = Torso(surface=triangles).place(mesh)[0]
    assert np.linalg.norm(placed - [10, 0, 0], axis=1) == pytest.approx(150, rel=0.01)
    with pytest.raises(CardioformError, match="no skin"):
        Torso(surface=triangles + 1000).place(mesh)


def test_a_users_mesh_in_any_pose_gives_the_same_ecg(mesh, healthy):
    tets = mesh.tets.copy()
    tets[::2, :2] = tets[::2, 1::-1]
    own = adopt(TaggedMesh(transform(MOVED, mesh.nodes), tets, mesh.surface))
    assert own.frame == pytest.approx(MOVED, abs=0.5)
    result = simulate(own)
    assert result.qrs_ms == pytest.approx(healthy.qrs_ms, abs=3)
    ours, theirs = (one.ecg.padded_mv(150).ravel() for one in (healthy, result))
    assert np.corrcoef(ours, theirs)[0, 1] > 0.98


def test_a_users_mesh_needs_every_tag_and_the_right_unit(mesh):
    with pytest.raises(CardioformError, match="none is tagged rv_endo"):
        adopt(TaggedMesh(mesh.nodes, mesh.tets, np.minimum(mesh.surface, 3)))
    with pytest.raises(CardioformError, match="--unit"):
        adopt(TaggedMesh(mesh.nodes / 10, mesh.tets, mesh.surface))
