import tarfile

import numpy as np
import pytest

from cardioform.anatomy.measures import measure
from cardioform.errors import CardioformError
from cardioform.formats.scans.discovery import find_sources
from cardioform.formats.scans.masks import read_masks, write_masks
from cardioform.formats.scans.reader import ReadOptions
from cardioform.study.hearts.subject import ReconstructionOptions, reconstruct_subject
from cardioform.synthetic.scanner import Protocol, rasterised, scan

GEOMETRIC = ReconstructionOptions("geometric", points=500)


def cine(volumes, view, *frames):
    """A 4D mask whose frames are `ED`, `ES`, `-` for unlabelled, or `ed` for a little smaller than ED."""
    ed, affine = volumes[f"{view}_ED"]
    smaller = np.where((ed == 1) & (np.roll(ed, 1, axis=0) == 2), 2, ed).astype(np.uint8)
    known = {"ED": ed, "ES": volumes[f"{view}_ES"][0], "-": 0 * ed, "ed": smaller}
    return np.stack([known[frame] for frame in frames], axis=-1), affine


def lv_pixels(scanned, view, phase):
    return sum((s.labels == 1).sum() for s in scanned.slices if (s.view, s.phase) == (view, phase))


def scan_of(folder, **options):
    (source,) = find_sources(folder)
    return read_masks(source, ReadOptions(**options))


def test_acdc_is_read_with_its_info(volumes, save, clean, tmp_path):
    for phase, frame in (("ED", 14), ("ES", 3)):
        save(tmp_path / "p 1" / f"patient001_frame{frame:02}_gt.nii.gz", *volumes[f"sa_{phase}"])
    (tmp_path / "p 1" / "Info.cfg").write_bytes(b"\xef\xbb\xbfED: 14\r\nES : 3\r\n\r\ngroup: DCM\r\nHeight: 184,5\r\n")
    (source,) = find_sources(tmp_path)
    assert (source.subject, source.info["group"], source.info["height_cm"]) == ("p 1", "DCM", 184.5)
    assert read_masks(source).content_hash() == clean.values["content_hash"]


def test_mnms_uses_its_two_labelled_frames(volumes, save, clean, tmp_path):
    labels, affine = cine(volumes, "sa", "-", "ES", "-", "-", "ED")
    save(tmp_path / "A0S9V9" / "A0S9V9_sa_gt.nii.gz", labels.astype(np.float32), affine)
    assert find_sources(tmp_path)[0].subject == "A0S9V9"
    assert scan_of(tmp_path).content_hash() == clean.values["content_hash"]


def test_ed_is_the_largest_or_the_first_and_all_frames_can_be_kept(volumes, save, tmp_path):
    save(tmp_path / "seg_sa.nii.gz", *cine(volumes, "sa", "ed", "ES", "ED"))
    assert lv_pixels(scan_of(tmp_path, ed_first=True), "sa", "ED") < lv_pixels(scan_of(tmp_path), "sa", "ED")
    every = reconstruct_subject(tmp_path, ReconstructionOptions(phases="all", points=500)).heart
    assert every.phases == ("frame001", "frame002", "frame003")
    assert (every.phase("ED").frame, every.phase("ES").frame) == (3, 2)
    two = reconstruct_subject(tmp_path, ReconstructionOptions(points=500)).heart
    np.testing.assert_allclose(every.to_source, two.to_source)


def test_ukbb_long_axis_takes_the_frames_of_the_stack_and_never_the_atria(volumes, stack, save, tmp_path):
    stack(tmp_path)
    save(tmp_path / "seg_sa.nii.gz", *cine(volumes, "sa", "ED", "ES", "ed"))
    labels, affine = cine(volumes, "4ch", "ED", "ed", "ES")
    labels[:30, :30], labels[-30:, :30] = 4, 5
    save(tmp_path / "seg4_la_4ch.nii.gz", labels, affine)
    save(tmp_path / "seg4_la_4ch_ES.nii.gz", labels[..., 2], affine)
    for name in ("seg_la_2ch", "seg_la_4ch", "seg_la_2ch_ED"):
        save(tmp_path / f"{name}.nii.gz", *cine(volumes, "2ch", "ED"))
    scanned = scan_of(tmp_path)
    assert {piece.view for piece in scanned.slices} == {"sa", "4ch"}
    assert lv_pixels(scanned, "4ch", "ES") == (labels[..., 1] == 1).sum()
    assert max(piece.labels.max() for piece in scanned.slices) == 3


def test_written_masks_are_read_back_with_their_long_axis_views(truth, tmp_path):
    write_masks(rasterised(scan(truth, np.random.default_rng(0), Protocol())), tmp_path)
    assert reconstruct_subject(tmp_path, GEOMETRIC).values["views"] == "sa 2ch 4ch"
    assert reconstruct_subject(tmp_path, ReconstructionOptions("geometric", long_axis=False)).values["views"] == "sa"


def test_masks_named_as_images_are_not_segmented(volumes, save, clean, tmp_path):
    path = save(tmp_path / "case 7.nii.gz", *cine(volumes, "sa", "ED", "ES"))
    assert find_sources(path)[0].subject == "case 7"
    assert reconstruct_subject(path, GEOMETRIC).values["content_hash"] == clean.values["content_hash"]


def test_tree_is_searched_but_not_outputs_or_hidden_files(tmp_path):
    names = ["a/007/seg_sa.nii.gz", "a/007/lv_endo/x.vtk", "b/c/x_sa.nii", "b/c/y_sa_gt.nii", "b/c/._z_sa.nii"]
    for name in [*names, "out/cohort.json", "out/q/seg_sa.nii.gz", "m/h1_LV_ENDO_ED.stl", "m/h1_epi_ED.stl"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "a" / "loop").symlink_to(tmp_path)
    found = [(source.subject, sorted(source.files)) for source in find_sources(tmp_path)]
    assert found == [("007", ["sa"]), ("h1", ["lv_endo:ED", "lv_epi:ED"]), ("x", ["image_sa"]), ("y", ["sa"])]
    with pytest.raises(CardioformError, match="manifest"):
        find_sources(tmp_path / "out")


def test_manifest_names_any_layout_and_keeps_no_names(stack, clean, tmp_path):
    stack(tmp_path / "données", name="{} final.nii")
    (tmp_path / "list.csv").write_text(
        "Our scans\n\nSubject;SA ED;sa_es;Name;Height cm\n"
        "007;données\\ED final.nii;données/ES final.nii;Ann;170,5\n8;;;;\n",
        encoding="cp1252",
    )
    first, second = find_sources(tmp_path / "list.csv")
    assert (first.subject, first.info, type(second.reader).__name__) == ("007", {"height_cm": 170.5}, "Unusable")
    assert read_masks(first).content_hash() == clean.values["content_hash"]


def test_guide_points_in_any_order_give_the_heart(guide_points, truth, place, distance_mm, tmp_path):
    guide_points(tmp_path)
    subject = reconstruct_subject(tmp_path)
    assert subject.values["base"] == "valve plane"
    assert distance_mm(subject.heart, truth, np.linalg.inv(place) @ subject.heart.to_source) < 0.7


def test_real_guide_points_give_their_owners_volumes(real_data, tmp_path):
    with tarfile.open(real_data / "bivme" / "guidepoints.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    measures = measure(reconstruct_subject(tmp_path).heart)
    found = [measures[name] for name in ("lv_edv_ml", "lv_esv_ml", "rv_edv_ml", "rv_esv_ml")]
    np.testing.assert_allclose(found, [175, 72, 169, 77], rtol=0.1)


def test_real_acdc_masks_give_their_voxel_volumes(real_data):
    import nibabel

    folder = real_data / "acdc" / "training" / "patient013"
    mask = nibabel.load(folder / "patient013_frame01_gt.nii.gz")
    rv, wall, lv = np.bincount(np.asarray(mask.dataobj, int).ravel())[1:] * np.prod(mask.header.get_zooms()) / 1000
    subject = reconstruct_subject(folder)
    measures = measure(subject.heart)
    found = [measures["lv_edv_ml"], measures["rv_edv_ml"], measures["lv_mass_g"] / 1.05]
    np.testing.assert_allclose(found, [lv, rv, wall], rtol=0.05)
    assert subject.warnings == ()
    assert subject.slices[0].image is not None
