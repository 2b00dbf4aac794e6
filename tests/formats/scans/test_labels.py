"""A mask's numbers mean what its anatomy shows, and its file may be of any format and at any angle."""

import numpy as np
import pytest
import pyvista
import SimpleITK
from scipy import ndimage
from scipy.spatial.transform import Rotation
from skimage.measure import marching_cubes

import cardioform as cf
from cardioform.anatomy.frame import rim_plane, transform
from cardioform.anatomy.measures import measure_shells
from cardioform.anatomy.phases import PHASES
from cardioform.anatomy.shell import Shells
from cardioform.anatomy.thickness import clearance_mm
from cardioform.formats.folders.cohort import read_slices, slices_path

PIXEL_MM = 1.6


def lateral(labels, half_deg=50):
    lv, rv = (np.array(ndimage.center_of_mass(labels == label)[:2]) for label in (1, 3))
    i, j = np.indices(labels.shape)[:2]
    turn = np.degrees(np.arctan2(j - lv[1], i - lv[0]) - np.arctan2(*(rv - lv)[::-1])) % 360
    return np.abs(turn - 180) < half_deg


def grown(region, pixels):
    return ndimage.binary_dilation(region, np.ones((3, 3, 1)), pixels)


def emidec(labels):
    scar = (labels == 2) & lateral(labels)
    return np.select(
        [scar & grown(labels == 1, 1) & lateral(labels, 15), scar, labels == 3], [4, 3, 0], labels.astype(int)
    )


def myops(labels):
    wall = labels == 2
    parts = [wall & lateral(labels, 30), wall & lateral(labels, 70), labels == 1, wall, labels == 3]
    return np.select(parts, [2221, 1220, 500, 200, 600])


def subendocardial(labels):
    return np.where((labels == 2) & grown(labels == 1, 1) & lateral(labels, 130), 7, labels)


def papillary(labels):
    return np.where((labels == 1) & grown(labels == 2, 3) & ~grown(labels == 2, 1) & lateral(labels, 25), 9, labels)


def rv_wall(number):
    return lambda labels: np.where((labels == 0) & grown(labels == 3, 2), number, labels)


def atria(given):
    """They are larger than the RV, and begin where the ventricles end."""
    labels, top = given.copy(), np.flatnonzero((given == 1).any(axis=(0, 1)))[-1]
    labels[..., top + 1 :][grown(labels[..., top : top + 1] == 1, 14).repeat(labels.shape[2] - top - 1, 2)] = 4
    return np.where(given > 0, given, labels)


@pytest.mark.parametrize("change", [myops, subendocardial, papillary, rv_wall(5), rv_wall(2), atria])
def test_other_labels_leave_the_ventricles_as_they_are(change, stack, clean, tmp_path):
    subject = cf.reconstruct_subject(stack(tmp_path, lambda labels, affine: (change(labels).astype(np.int16), affine)))
    assert cf.measure(subject.heart) == pytest.approx(cf.measure(clean.heart), rel=0.04)
    assert ("labelled_scar_pct" in subject.values) == (change in (myops, subendocardial))
    assert not subject.warnings


def test_scar_is_wall_and_no_rv_and_is_kept(stack, volumes, clean, tmp_path):
    stack(tmp_path / "in" / "a", lambda labels, affine: (emidec(labels).astype(np.uint8), affine))
    cohort = cf.reconstruct_cohort(tmp_path / "in", tmp_path / "out")
    (row,) = cohort.table.itertuples()
    assert np.isnan(row.rv_edv_ml) and row.lv_mass_g == pytest.approx(cf.measure(clean.heart)["lv_mass_g"], rel=0.05)
    assert row.labelled_scar_pct == pytest.approx(100 * 100 / 360, abs=3)
    stored = [piece.scar.sum() for piece in read_slices(slices_path(cohort.folder, "a")) if piece.phase == "ED"]
    assert sum(stored) == (emidec(volumes["sa_ED"][0]) > 2).sum()


def test_labels_that_are_given_go_before_the_anatomy(stack, clean, tmp_path):
    stack(tmp_path, lambda labels, affine: (np.array([0, 8, 0, 5], np.uint8)[labels], affine))
    with pytest.raises(cf.CardioformError, match="--labels"):
        cf.reconstruct_subject(tmp_path)
    heart = cf.reconstruct_subject(tmp_path, cf.ReconstructionOptions(labels="LV=8, rv=5")).heart
    assert heart.surfaces == ("lv_endo", "rv_endo")
    assert cf.measure(heart)["rv_edv_ml"] == pytest.approx(cf.measure(clean.heart)["rv_edv_ml"], rel=0.06)


@pytest.mark.parametrize("labels", ["rv=1", "lv=1,liver=2", "lv=1,rv=1", "lv=0", "lv=1,rv=x"])
def test_labels_that_make_no_sense_are_refused(labels):
    with pytest.raises(cf.CardioformError, match="--labels"):
        cf.ReconstructionOptions(labels=labels)


@pytest.mark.parametrize(("label", "surface", "lost"), [(2, "lv_epi", []), (3, "rv_endo", ["rv_esv_ml", "rv_ef_pct"])])
def test_a_surface_drawn_at_ed_alone_is_absent_at_es(label, surface, lost, volumes, save, clean, tmp_path):
    save(tmp_path / "in/a_ED_seg.nii.gz", *volumes["sa_ED"])
    labels, affine = volumes["sa_ES"]
    save(tmp_path / "in/a_ES_seg.nii.gz", np.where(labels == label, 0, labels), affine)
    cohort = cf.reconstruct_cohort(tmp_path / "in", tmp_path / "out")
    heart, expected = cohort.heart("a"), cf.measure(clean.heart) | dict.fromkeys(lost, np.nan)
    assert heart.has("ED", surface) and not heart.has("ES", surface)
    assert cf.measure(heart) == pytest.approx(expected, rel=0.08, nan_ok=True)
    assert np.isnan(cf.wall(heart)["thickening_08_pct"]) == (surface == "lv_epi")
    cf.export_cohort(cohort, tmp_path / "exported")
    assert len(list((tmp_path / "exported/surfaces/a").iterdir())) == 5
    assert cf.cohort_codes(cohort)["model"][0] == cf.stored_vae("vae-ed").hash
    assert cf.write_report(cohort, tmp_path / "report.html").exists()


def by_itk(path, data, affine, **tags):
    image = SimpleITK.GetImageFromArray(data.transpose(2, 1, 0, *range(3, data.ndim)), isVector=data.ndim == 4)
    lps, spacing = np.diag([-1, -1, 1]) @ affine[:3], np.linalg.norm(affine[:3, :3], axis=0)
    image.SetSpacing(spacing.tolist())
    image.SetDirection((lps[:, :3] / spacing).ravel().tolist())
    image.SetOrigin(lps[:, 3].tolist())
    for key, value in tags.items():
        image.SetMetaData(key, str(value))
    SimpleITK.WriteImage(image, path, useCompression=True)


def layered(path, labels, affine):
    """As 3D Slicer saves segments that overlap."""
    segments = [("LV epi", 0, 1), ("Left ventricle", 1, 1), ("RV", 1, 2)]
    layers = np.stack([np.isin(labels, (1, 2)), (labels == 1) + 2 * (labels == 3)], axis=-1).astype(np.uint8)
    tags = {
        f"Segment{n}_{key}": value
        for n, own in enumerate(segments)
        for key, value in zip(("Name", "Layer", "LabelValue"), own, strict=True)
    }
    by_itk(path, layers, affine, **tags)


@pytest.mark.parametrize(
    ("name", "write"), [("a_{}_seg.nrrd", by_itk), ("a_{}.mha", by_itk), ("a_{}.seg.nrrd", layered)]
)
def test_itk_formats_give_the_same_heart_in_the_same_place(name, write, volumes, clean, tmp_path):
    for phase in PHASES:
        write(tmp_path / name.format(phase), *volumes[f"sa_{phase}"])
    subject = cf.reconstruct_subject(tmp_path)
    assert subject.values["content_hash"] == clean.values["content_hash"]
    np.testing.assert_allclose(subject.heart.to_source, clean.heart.to_source, atol=1e-3)


@pytest.fixture(scope="module")
def fine(truth):
    """The true heart as a function from points to labels at one phase."""

    def labels_at(points, phase):
        flat, shells = points.reshape(-1, 3), Shells(truth).at(phase)
        centre, up = rim_plane(shells["lv_endo"])
        inside = [(clearance_mm(shell, flat) < 0) & ((flat - centre) @ up < 0) for shell in shells.values()]
        return np.select(inside, [1, 2, 3]).reshape(points.shape[:-1]).astype(np.uint8)

    return labels_at


@pytest.mark.parametrize("turn", [(0.5, 0.4, 0), (1.6, 0, 0.3), (2.2, -1, 0.5)])
def test_fine_voxels_at_any_angle_give_the_true_heart(turn, fine, truth, save, tmp_path):
    affine = np.diag([2.0, 2, 2, 1])
    affine[:3, 3] = -85
    points = Rotation.from_rotvec(turn).apply(transform(affine, np.indices((86,) * 3).reshape(3, -1).T))
    for phase in PHASES:
        save(tmp_path / f"a_{phase}_seg.nii.gz", fine(points.reshape(86, 86, 86, 3), phase), affine)
    subject = cf.reconstruct_subject(tmp_path)
    assert cf.measure(subject.heart) == pytest.approx(measure_shells(Shells(truth)), rel=0.07)
    assert (Rotation.from_rotvec(turn).as_matrix() @ subject.heart.to_source[:3, 2])[2] > 0.99
    assert not subject.warnings


@pytest.mark.parametrize(
    "parts", [{"lv_endo": [1], "lv_epi": [1, 2], "rv_endo": [3]}, {"LV": [1], "myocardium": [2], "RV": [3]}]
)
def test_closed_models_of_masks_give_their_volumes(parts, volumes, tmp_path):
    labels, affine = volumes["sa_ED"]
    for name, kinds in parts.items():
        points, faces, *_ = marching_cubes(np.pad(np.isin(labels, kinds), 1).astype(float), 0.5)
        model = pyvista.PolyData.from_regular_faces(transform(affine, points), faces)
        model.smooth_taubin(n_iter=20, pass_band=0.1).save(tmp_path / f"Segmentation_{name}.stl")
    measures, counted = (
        cf.measure(cf.reconstruct_subject(tmp_path).heart),
        np.bincount(labels.ravel()) * PIXEL_MM**2 / 100,
    )
    assert [measures["lv_edv_ml"], measures["lv_mass_g"] / 1.05, measures["rv_edv_ml"]] == pytest.approx(
        counted[1:], rel=0.08
    )
