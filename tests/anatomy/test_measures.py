"""Measures from unordered points, against shapes whose answers are known."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from segments import NEIGHBOURS

from cardioform.anatomy.aha import SEGMENT_NAMES, aha_segments
from cardioform.anatomy.frame import heart_frame, transform
from cardioform.anatomy.heart import Heart
from cardioform.anatomy.measures import measure
from cardioform.anatomy.neighbours import chamfer_mm
from cardioform.anatomy.separate import separate
from cardioform.anatomy.shell import Shells, heart_from_shells, sample, volume_ml
from cardioform.anatomy.surface import fit_shell
from cardioform.anatomy.thickness import clearance_mm, wall
from cardioform.errors import CardioformError
from cardioform.synthetic.ideal import ideal_shells
from cardioform.synthetic.population import thin_segment


def half_ellipsoid(axes, rng, count=12_000, centre=(0, 0, 0)):
    """Random points, even by area, on the half below z = 0."""
    unit = rng.normal(size=(6 * count, 3))
    unit /= np.linalg.norm(unit, axis=1, keepdims=True)
    unit[:, 2] = -np.abs(unit[:, 2])
    area = np.linalg.norm(unit / axes, axis=1)
    return (unit[rng.random(len(unit)) < area / area.max()] * axes)[:count] + centre


def half_volume_ml(axes):
    return 2 / 3 * np.pi * np.prod(axes) / 1000


def test_volumes_ef_and_mass_of_half_ellipsoids_are_within_one_percent():
    rng = np.random.default_rng(0)
    axes = [[(28, 26, 80), (37, 35, 88), (18, 38, 70)], [(18, 17, 66), (32, 31, 78), (12, 30, 58)]]
    points = [[half_ellipsoid(a, rng, centre=(56 * (n == 2), 0, 0)) for n, a in enumerate(phase)] for phase in axes]
    (edv, outer, rv_edv), (esv, _, rv_esv) = [[half_volume_ml(a) for a in phase] for phase in axes]
    measured = measure(Heart(np.array(points), ("ED", "ES"), ("lv_endo", "lv_epi", "rv_endo"), np.eye(4)))
    expected = [edv, esv, 100 * (1 - esv / edv), rv_edv, rv_esv, 100 * (1 - rv_esv / rv_edv), 1.05 * (outer - edv)]
    assert list(measured.values()) == pytest.approx(expected, rel=0.01)


def test_concentric_hemispheres_have_their_wall_thickness_in_every_segment():
    rng = np.random.default_rng(1)
    points = [[half_ellipsoid((radius,) * 3, rng) for radius in phase] for phase in ((36, 44), (26, 38))]
    measured = wall(Heart(np.array(points), ("ED", "ES"), ("lv_endo", "lv_epi"), np.eye(4)))
    for name, expected in (("thickness_ed_{:02}_mm", 8), ("thickness_es_{:02}_mm", 12)):
        assert [measured[name.format(s)] for s in SEGMENT_NAMES] == pytest.approx([expected] * 17, rel=0.01)
    assert [measured[f"thickening_{s:02}_pct"] for s in SEGMENT_NAMES] == pytest.approx([50] * 17, abs=1)


@pytest.mark.parametrize("seed", range(6))
def test_volume_holds_for_any_size_place_and_tilt(seed):
    rng = np.random.default_rng(seed)
    axes = rng.uniform([15, 15, 40], [45, 45, 100]) * 10.0 ** rng.integers(-1, 2)
    tilt = Rotation.from_rotvec([*rng.uniform(-0.4, 0.4, 2), rng.uniform(-1, 1)])
    cloud = tilt.apply(half_ellipsoid(axes, rng)) + rng.normal(0, 100, 3)
    assert volume_ml(fit_shell(cloud)) == pytest.approx(half_volume_ml(axes), rel=0.01)


def test_a_crescent_is_not_measured_as_its_hull():
    rng = np.random.default_rng(2)
    rv = ideal_shells(rng)[1, 2]
    assert volume_ml(fit_shell(sample(rv, 2000, rng))) == pytest.approx(volume_ml(rv), rel=0.015)


@pytest.mark.parametrize("seed", range(4))
def test_a_cavity_that_narrows_to_a_curved_sheet_is_followed_to_its_edge(seed):
    rng, height = np.random.default_rng(seed), np.linspace(0, 1, 32)[:, None]
    turn = np.linspace(0, 2 * np.pi, 64, endpoint=False)
    radius = 35 + 30 * np.clip(height - 0.6, 0, None) * (1 + np.cos(turn)) + 0.1 * np.cos(turn)
    angle = np.sqrt(height) * np.sin(turn) + rng.uniform(-1, 1)
    true = np.stack(np.broadcast_arrays(radius * np.cos(angle), radius * np.sin(angle), 70 * height), axis=-1)
    cloud = sample(true, 12_000, rng)
    fitted = fit_shell(cloud)
    assert chamfer_mm(sample(fitted, 12_000, rng), cloud) < 0.55
    assert volume_ml(fitted) == pytest.approx(volume_ml(true), rel=0.05)


def test_a_cavity_that_has_almost_closed_has_a_wall_in_every_segment():
    shells = ideal_shells(np.random.default_rng(0), spread=0)[:, :2]
    shells[1, 0, :, :, :2] *= 0.1
    shells[1, 0, :, :, 0] += 5 * np.sin(np.linspace(0, np.pi, 32))[:, None]
    assert len(np.unique(aha_segments(shells[1, 0], shells[1, 0]))) < 17
    heart = heart_from_shells(Shells(shells, surfaces=("lv_endo", "lv_epi")), np.random.default_rng(0), count=200)
    measured = wall(heart, Shells(shells, surfaces=heart.surfaces))
    assert all(20 < measured[f"thickness_es_{segment:02}_mm"] < 35 for segment in range(1, 13))


def test_a_slit_from_rim_to_apex_is_bridged():
    cloud = half_ellipsoid((30, 30, 80), np.random.default_rng(7))
    slit = (np.abs(cloud[:, 1]) < 5) & (cloud[:, 0] > 0)
    assert volume_ml(fit_shell(cloud[~slit])) == pytest.approx(half_volume_ml((30, 30, 80)), rel=0.02)


def test_point_order_does_not_matter():
    rng = np.random.default_rng(3)
    cloud = sample(ideal_shells(rng)[0, 2], 5000, rng)
    assert fit_shell(rng.permutation(cloud)) == pytest.approx(fit_shell(cloud), abs=1e-3)


@pytest.mark.parametrize(
    "cloud",
    [
        np.random.default_rng(0).uniform(0, 60, (8000, 3)),
        np.random.default_rng(0).uniform(0, 60, (8000, 3)) * [1, 1, 0],
        np.zeros((500, 3)),
        np.eye(3),
    ],
    ids=["solid", "flat", "one place", "too few"],
)
def test_a_cloud_that_is_no_surface_is_refused(cloud):
    with pytest.raises(CardioformError, match="points"):
        fit_shell(cloud)


def test_what_a_heart_lacks_is_not_a_number():
    rng = np.random.default_rng(4)
    measured = measure(heart_from_shells(Shells(ideal_shells(rng)), rng, count=2000).select(["ED"], ["lv_endo"]))
    assert [name for name, value in measured.items() if np.isfinite(value)] == ["lv_edv_ml"]


def test_aha_segments_lie_where_their_names_say():
    lv = ideal_shells(np.random.default_rng(0), spread=0)[0, 0]
    apex, base = lv[0, 0, 2], lv[-1, 0, 2]
    places = {
        "basal anterior": (0, 30, base - 5),
        "basal anteroseptal": (26, 15, base - 5),
        "mid inferoseptal": (26, -15, 0),
        "mid anterolateral": (-26, 15, 0),
        "apical inferior": (0, -20, apex + 20),
        "apical septal": (20, 0, apex + 20),
        "apex": (0, 0, apex - 3),
    }
    assert [SEGMENT_NAMES[s] for s in aha_segments(np.array(list(places.values())), lv)] == list(places)
    assert NEIGHBOURS[1] == {2, 6, 7}
    assert NEIGHBOURS[17] == {13, 14, 15, 16}


@pytest.mark.parametrize("segment", [1, 9, 16])
def test_a_thinned_segment_is_the_one_measured_thin(segment):
    rng = np.random.default_rng(segment)
    shells = ideal_shells(rng)
    before, after = (
        wall(heart_from_shells(Shells(s[:1], ("ED",)), rng)) for s in (shells, thin_segment(shells, segment, 0.3))
    )
    ratios = {s: after[f"thickness_ed_{s:02}_mm"] / before[f"thickness_ed_{s:02}_mm"] for s in SEGMENT_NAMES}
    assert min(ratios, key=ratios.get) == segment
    assert ratios[segment] == pytest.approx(0.75, abs=0.05)


def test_the_frame_undoes_a_rigid_motion():
    shells = ideal_shells(np.random.default_rng(5))
    motion = np.eye(4)
    motion[:3] = np.column_stack([Rotation.random(random_state=1).as_matrix(), [40, -90, 15]])
    moved = transform(motion, shells)
    assert heart_frame(moved[0, 0], moved[0, 2]) == pytest.approx(motion, abs=1e-6)


def test_crossing_surfaces_are_parted():
    shells = ideal_shells(np.random.default_rng(6), spread=0)
    shells[:, 0, ..., 0] -= 9
    shells[:, 2, ..., 0] -= 2
    assert clearance_mm(shells[0, 1], shells[0, 0]).max() > 1
    endo, epi, rv = separate(Shells(shells)).vertices[0]
    assert clearance_mm(epi, endo).max() < -0.8
    assert clearance_mm(epi, rv).min() > -0.2


def test_chamfer_distance_is_unsquared_and_averaged():
    assert chamfer_mm(np.zeros((1, 3)), np.array([[3.0, 0, 0]])) == 3


@pytest.mark.parametrize("points", [np.zeros((1, 2, 5, 3)), np.full((1, 1, 5, 3), np.nan), np.zeros((1, 1, 0, 3))])
def test_a_heart_checks_its_points(points):
    with pytest.raises(CardioformError, match="Expected"):
        Heart(points, ("ED",), ("lv_endo",), np.eye(4))
