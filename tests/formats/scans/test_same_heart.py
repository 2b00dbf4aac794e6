"""Every way of saving one scan gives one heart."""

import numpy as np
import pytest
import SimpleITK
from scipy.spatial.transform import Rotation

from cardioform.anatomy.frame import transform
from cardioform.study.hearts.subject import ReconstructionOptions, reconstruct_subject

TURN = np.block([[Rotation.from_rotvec([-1, 2, 0.3]).as_matrix(), np.ones((3, 1))], [np.eye(4)[3:]]])
SKEW = np.eye(4) + 0.002 * np.eye(4, k=1)


def flipped(axis):
    def change(labels, affine):
        affine[:, 3] += affine[:, axis] * (labels.shape[axis] - 1)
        affine[:, axis] *= -1
        return np.flip(labels, axis), affine

    return change


def permuted(*axes):
    return lambda labels, affine: (labels.transpose(axes), affine[:, [*axes, 3]])


def with_islands(labels, affine):
    labels[2:6, 2:6, 4], labels[-7:-2, 3:8, 0], labels[3:7, -8:-3, -1] = 1, 2, 3
    labels[60:62, 40:42, -1] = 2
    return labels, affine


def with_holes(labels, affine):
    for label in (1, 3):
        i, j = np.argwhere(labels[..., 6] == label).mean(axis=0).astype(int)
        labels[i : i + 2, j : j + 2, 6] = 0
    return labels, affine


def only(kept):
    def edit(image):
        affine = image.affine.copy()
        image.set_qform(affine if kept == "qform" else None, int(kept == "qform"))
        image.set_sform(affine if kept == "sform" else None, int(kept == "sform"))

    return edit


def identity_sform(image):
    image.set_qform(image.affine, 1)
    image.set_sform(np.eye(4), 2)
    image.header.set_zooms((1.6, 1.6, 10))


def acdc_header(image):
    image.set_sform(np.diag([-1, -1, 1, 1]), 2)
    image.set_qform(None, 0)
    image.header.set_zooms((1.6, 1.6, 10))


def in_metres(image):
    image.set_sform(np.diag([1e-3, 1e-3, 1e-3, 1]) @ image.affine, 1)
    image.header.set_zooms((1.6e-3, 1.6e-3, 1e-2))
    image.header.set_xyzt_units("meter")


FORMS = {
    "ACDC's labels": ({"change": lambda v, a: (np.array([0, 3, 2, 1], np.uint8)[v], a)}, "sform"),
    "grey-level labels": ({"change": lambda v, a: (85 * v, a)}, "sform"),
    "floats": ({"change": lambda v, a: (v * 0.9999, a)}, "sform"),
    "slices reversed": ({"change": flipped(2)}, "sform"),
    "an axis flipped": ({"change": flipped(0)}, "sform"),
    "axes swapped": ({"change": permuted(1, 0, 2)}, "sform"),
    "slices first": ({"change": permuted(2, 0, 1)}, "sform"),
    "oblique": ({"change": lambda v, a: (v, TURN @ a)}, "sform"),
    "skewed": ({"change": lambda v, a: (v, SKEW @ a)}, "sform"),
    "qform alone": ({"edit": only("qform")}, "qform"),
    "sform alone": ({"edit": only("sform")}, "sform"),
    "sform lost": ({"edit": identity_sform}, "qform"),
    "pixdim lost": ({"edit": lambda image: image.header.set_zooms((1, 1, 1))}, "sform"),
    "ACDC's header": ({"edit": acdc_header}, "pixdim"),
    "ACDC's header, slices reversed": ({"change": flipped(2), "edit": acdc_header}, "pixdim"),
    "metres": ({"edit": in_metres}, "sform"),
    "uncompressed": ({"name": "seg_sa_{}.nii"}, "sform"),
    "upper case": ({"name": "SEG_SA_{}.NII.GZ"}, "sform"),
    "islands": ({"change": with_islands}, "sform"),
    "holes": ({"change": with_holes}, "sform"),
}


@pytest.mark.parametrize("form", FORMS)
def test_form_gives_the_clean_heart(form, stack, clean, distance_mm, tmp_path):
    how, geometry = FORMS[form]
    subject = reconstruct_subject(stack(tmp_path / "Zoë's scans" / "cœur 1", **how))
    assert distance_mm(subject.heart, clean.shells) < 0.2
    assert (subject.values["geometry"], subject.warnings) == (geometry, ())
    assert (subject.values["content_hash"] == clean.values["content_hash"]) == (form not in ("islands", "holes"))


def test_heart_overlays_its_source(clean, truth, place, distance_mm):
    assert distance_mm(clean.heart, truth, np.linalg.inv(place) @ clean.heart.to_source) < 1.5


def no_forms(image):
    image.set_sform(None, 0)
    image.set_qform(None, 0)


@pytest.mark.parametrize("edit", [acdc_header, no_forms, only("qform")])
def test_heart_overlays_its_source_as_itk_shows_it(edit, stack, clean, volumes, tmp_path):
    heart = reconstruct_subject(stack(tmp_path, edit=edit)).heart
    shown = SimpleITK.ReadImage(tmp_path / "seg_sa_ED.nii.gz")
    points = clean.heart.cloud("ED", "rv_endo")[:50]
    voxels = transform(np.linalg.inv(volumes["sa_ED"][1]) @ clean.heart.to_source, points)
    in_lps = np.array([shown.TransformContinuousIndexToPhysicalPoint(voxel) for voxel in voxels.tolist()])
    np.testing.assert_allclose(transform(heart.to_source, points) * [-1, -1, 1], in_lps, atol=0.2)


def test_mirror_image_warns_and_mirror_restores_it(stack, clean, distance_mm, tmp_path):
    stack(tmp_path, lambda labels, affine: (labels[::-1], affine))
    assert "mirror image" in " ".join(reconstruct_subject(tmp_path).warnings)
    restored = reconstruct_subject(tmp_path, ReconstructionOptions(mirror=True))
    assert restored.warnings == ()
    assert distance_mm(restored.heart, clean.shells) < 0.2


def test_disagreeing_spacings_are_reported(stack, clean, distance_mm, tmp_path):
    subject = reconstruct_subject(stack(tmp_path, edit=lambda image: image.header.set_zooms((1.6, 1.6, 8))))
    assert "sform's 1.6 x 1.6 x 10 was used" in subject.warnings[0]
    assert distance_mm(subject.heart, clean.shells) < 0.2
