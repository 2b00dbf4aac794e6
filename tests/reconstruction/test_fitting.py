from dataclasses import replace

import numpy as np
import pytest

from cardioform.anatomy.contours import Contour, Contours, Plane
from cardioform.anatomy.frame import rim_plane, transform
from cardioform.anatomy.section import section
from cardioform.anatomy.shell import volume_ml
from cardioform.anatomy.thickness import clearance_mm, segment_thickness_mm
from cardioform.errors import CardioformError
from cardioform.formats.folders.model import read_model
from cardioform.models.loader import load_network
from cardioform.reconstruction.fitting import fit_heart
from cardioform.reconstruction.outlines import trace
from cardioform.reconstruction.valves import ended
from cardioform.synthetic.population import thin_segment
from cardioform.synthetic.scanner import Protocol, rasterised, scan

TURN = np.linspace(0, 2 * np.pi, 120, endpoint=False)


@pytest.fixture(scope="module")
def network():
    return load_network(read_model("completion", "completion"), "cpu")


@pytest.fixture(params=["completion", "geometric"])
def method(request, network):
    return network if request.param == "completion" else None


def sliced(shells, seed=0, **protocol):
    return scan(shells, np.random.default_rng(seed), Protocol(**protocol))


def hemispheroid(spacing, shifts=0.0, radius=25.0, length=80.0):
    heights = -np.arange(spacing / 2, length, spacing)
    planes = tuple(Plane("sa", np.array([0, 0, z]), np.array([0, 0, 1.0]), spacing) for z in heights)
    circle = np.column_stack([np.cos(TURN), np.sin(TURN), 0 * TURN])
    centres = np.array([plane.origin for plane in planes]) + shifts
    loops = [
        centre + circle * radius * np.sqrt(1 - (z / length) ** 2) for centre, z in zip(centres, heights, strict=True)
    ]
    return Contours(planes, tuple(Contour(loop, "lv_endo", "ED", index) for index, loop in enumerate(loops)))


@pytest.mark.parametrize("spacing", [5, 10])
def test_hemispheroid_has_its_analytic_volume(spacing):
    shell = fit_heart(hemispheroid(spacing)).shells.vertices[0, 0]
    assert volume_ml(shell) == pytest.approx(2 / 3 * np.pi * 25**2 * 80 / 1000, rel=0.01)
    assert np.ptp(shell[..., 2]) == pytest.approx(80, abs=2)


def test_shifted_slice_is_put_back():
    shifts = np.zeros((8, 3))
    shifts[3, :2] = 7, -4
    fitted = fit_heart(hemispheroid(10, shifts))
    centres = np.array([curve.points.mean(axis=0) for curve in hemispheroid(10, shifts).moved(fitted.poses).curves])
    assert np.linalg.norm(centres[3, :2] - centres[[2, 4], :2].mean(axis=0)) < 2


def test_short_axis_ends_half_a_spacing_beyond_the_last_contour(truth, method):
    contours = sliced(truth, long_axis=(), planning_degrees=0)
    fitted = fit_heart(contours, method)
    assert fitted.values["base"] == "last slice"
    for p, s in np.ndindex(2, 3):
        top = contours.moved(fitted.poses).find(fitted.heart.phases[p], fitted.heart.surfaces[s])[-1]
        centre, up = rim_plane(fitted.shells.vertices[p, s])
        assert np.abs((fitted.shells.vertices[p, s, -1] - centre) @ up).max() < 0.01
        assert (centre - top.points.mean(axis=0)) @ up == pytest.approx(5, abs=0.05)


@pytest.mark.parametrize("seed", range(2))
def test_long_axis_views_fix_apex_base_and_shifts(seed, truth, method, distance_mm):
    up = np.array([0.2, -0.15, 1]) / np.linalg.norm([0.2, -0.15, 1])
    tilted = np.array([[ended(shell, (rim_plane(phase[0])[0] - 6 * up, up)) for shell in phase] for phase in truth])
    fitted = fit_heart(trace(rasterised(sliced(tilted, seed, shift_mm=3.5, tilt_degrees=2.5))), method)
    lv = transform(fitted.heart.to_source, fitted.shells.vertices[0, 0])
    assert (fitted.values["base"], fitted.values["views"], fitted.warnings) == ("valve plane", "sa 2ch 4ch", ())
    assert np.degrees(np.arccos(rim_plane(lv)[1] @ up)) < 5
    assert volume_ml(lv) == pytest.approx(volume_ml(tilted[0, 0]), rel=0.04)
    assert np.ptp(lv[..., 2]) == pytest.approx(np.ptp(tilted[0, 0, ..., 2]), abs=2.5)
    for endo, epi, rv in fitted.shells.vertices:
        assert clearance_mm(epi, endo).max() < -0.5
        assert clearance_mm(epi, rv).min() > -0.5


def test_thinned_wall_survives_completion(truth, network):
    thinned = thin_segment(truth, 11, 0.6)
    fitted = fit_heart(sliced(thinned, long_axis=(), shift_mm=2), network).shells.vertices
    expected = segment_thickness_mm(*thinned[0, :2])
    assert expected[10] < 0.55 * expected[7]
    np.testing.assert_allclose(segment_thickness_mm(*fitted[0, :2])[6:12], expected[6:12], atol=0.6)


def test_heart_frame_is_as_defined(truth, network):
    shells = fit_heart(sliced(truth), network).shells.vertices
    axis = shells[0, 0, -1].mean(axis=0) - shells[0, 0, 0, 0]
    np.testing.assert_allclose(axis[:2], 0, atol=1e-6)
    assert axis[2] > 0
    assert shells[0, 2, ..., 0].mean() > 25


def test_view_of_another_place_is_left_out(truth, network):
    contours = sliced(truth)
    poses = np.tile(np.eye(4), (len(contours.planes), 1, 1))
    poses[-1, :3, 3] = 45, 10, -30
    fitted = fit_heart(contours.moved(poses), network)
    assert fitted.values["views"] == "sa 2ch"
    assert "4ch view was left out" in fitted.warnings[0]


def test_view_at_one_phase_is_left_out(truth):
    contours = sliced(truth, long_axis=("4ch",))
    fitted = fit_heart(replace(contours, curves=tuple(contours.find(short=True) + contours.find("ED", short=False))))
    assert (fitted.values["base"], fitted.values["views"]) == ("last slice", "sa")
    assert "not labelled at both" in fitted.warnings[0]


def keeping(contours, keep):
    return replace(contours, curves=tuple(filter(keep, contours.curves)))


def zigzag(contours):
    centred = [(c, c.points.mean(axis=0)) for c in contours.curves]
    return replace(
        contours,
        curves=tuple(replace(c, points=m + (c.points - m) * (1.11 if c.plane % 2 else 0.89)) for c, m in centred),
    )


@pytest.mark.parametrize(
    ("spoil", "warning"),
    [
        (lambda c: keeping(c, lambda curve: curve.plane != 8), "gap at ED"),
        (lambda c: keeping(c, lambda curve: curve.surface != "rv_endo"), "RV is missing"),
        (lambda c: keeping(c, lambda curve: curve.plane in (3, 7, 11, 15)), "only 4 slices"),
        (lambda c: c.moved(np.diag([0.6, 0.6, 0.6, 1])), "unusual in an adult"),
        (zigzag, "fit poorly"),
    ],
)
def test_doubtful_scan_warns(spoil, warning, truth):
    contours = sliced(truth, long_axis=(), spacing_mm=5.5)
    assert fit_heart(contours).warnings == ()
    assert warning in " ".join(fit_heart(spoil(contours)).warnings)


def test_unusable_scans_fail(truth):
    with pytest.raises(CardioformError, match="At least 3"):
        fit_heart(keeping(sliced(truth), lambda curve: curve.plane in (4, 5)))
    with pytest.raises(CardioformError, match="larger at ES"):
        fit_heart(sliced(truth[::-1], long_axis=()))
    with pytest.raises(CardioformError, match="implausible"):
        fit_heart(sliced(truth, long_axis=()).moved(np.diag([3, 3, 3, 1])))


def test_scanner_cuts_a_circle_from_a_spheroid(truth):
    shell = truth[0, 0]
    points, closed = section(shell, shell[20, 0], np.array([0, 0, 1.0]))
    assert closed
    np.testing.assert_allclose(np.linalg.norm(points[:, :2], axis=1), np.linalg.norm(shell[20, 0, :2]), rtol=0.005)
    assert not section(shell, np.zeros(3), np.array([0, 1.0, 0]))[1]


def test_scanner_misaligns_by_the_mean_asked_for(truth):
    contours = sliced(truth, spacing_mm=0.25, long_axis=(), planning_degrees=0, shift_mm=3.5)
    offsets = [np.linalg.norm(curve.points.mean(axis=0)[:2]) for curve in contours.find("ED", "lv_endo")]
    # Two of a direction's three components are in the plane, and those have a mean length of pi / 4.
    assert np.mean(offsets) == pytest.approx(3.5 * np.pi / 4, rel=0.1)
