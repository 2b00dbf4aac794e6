"""What a scan does not show is absent, with the reason, and the rest keeps its values."""

import json
from dataclasses import replace

import nibabel
import numpy as np
import pytest
from scipy import ndimage

import cardioform as cf
from cardioform.anatomy.heart import SURFACES
from cardioform.anatomy.phases import PHASES
from cardioform.formats.folders.cohort import heart_path, write_heart
from cardioform.formats.scans.volumes import slice_poses

ES = ["lv_esv_ml", "lv_ef_pct", "rv_esv_ml", "rv_ef_pct"]


def extent(labels, label, axis):
    return np.flatnonzero((labels == label).any(axis=tuple({0, 1, 2} - {axis})))


def without_apex(label, count):
    def change(labels, ed):
        low = labels[..., : extent(ed, 1, 2)[0] + count]
        low[np.isin(low, label)] = 0
        return labels

    return change


@pytest.fixture
def spoiled(volumes, save, tmp_path):
    """The subject whose masks at these phases are `change(labels, labels at ED)`."""

    def reconstruct(change, phases=PHASES):
        for phase in PHASES:
            labels, affine = volumes[f"sa_{phase}"]
            labels = change(labels.copy(), volumes["sa_ED"][0]) if phase in phases else labels
            save(tmp_path / f"seg_sa_{phase}.nii.gz", np.ascontiguousarray(labels), affine)
        return cf.reconstruct_subject(tmp_path)

    return reconstruct


def rv_cut(labels, ed):
    axis = int(np.argmax([np.ptp(extent(ed, 3, axis)[[0, -1]] - extent(ed, 2, axis)[[0, -1]]) for axis in (0, 1)]))
    wall, right = extent(ed, 2, axis), extent(ed, 3, axis)
    kept = range(wall[-1] + 5) if right[-1] > wall[-1] else range(wall[0] - 4, labels.shape[axis])
    return labels.take(kept, axis)


@pytest.mark.parametrize(
    ("change", "phases", "absent", "reason"),
    [
        (rv_cut, PHASES, ["rv_edv_ml", "rv_esv_ml", "rv_ef_pct"], "RV runs out of the image"),
        (without_apex([1, 2, 3], 5), ["ES"], ES, "LV is labelled over"),
        (without_apex([3], 7), ["ES"], ES[2:], "RV is"),
        (lambda labels, ed: ed, ["ES"], ES, "no living heart"),
    ],
)
def test_what_cannot_be_known_is_absent(change, phases, absent, reason, spoiled, clean):
    subject = spoiled(change, phases)
    expected = cf.measure(clean.heart) | dict.fromkeys(absent, np.nan)
    assert cf.measure(subject.heart) == pytest.approx(expected, rel=0.08, nan_ok=True)
    assert reason in " ".join(subject.warnings)


@pytest.mark.parametrize(
    ("change", "phases", "cause"),
    [
        (lambda labels, ed: labels[..., extent(ed, 1, 2)[3] :], PHASES, "stops short of the LV's apex"),
        (lambda labels, ed: labels[: int(extent(ed, 1, 0).mean()) + 4], PHASES, "LV runs out of the image"),
        (lambda labels, ed: np.dstack([labels[..., extent(ed, 2, 2)]] * 2), PHASES, "two stacks"),
        (without_apex([1, 2, 3], 4), ["ED"], "cover the whole heart"),
    ],
)
def test_an_lv_that_is_not_whole_at_ed_gives_no_heart(change, phases, cause, spoiled):
    with pytest.raises(cf.CardioformError, match=cause):
        spoiled(change, phases)


def thick_wall(labels, ed):
    return np.where((labels == 0) & ndimage.binary_dilation(labels == 2, np.ones((9, 9, 1))), 2, labels).astype("u1")


@pytest.mark.parametrize(
    ("change", "phases", "doubt"),
    [
        (lambda labels, ed: labels[..., : extent(ed, 1, 2)[-4]], PHASES, "short of the base"),
        (thick_wall, ["ES"], "muscle keeps its volume"),
        (lambda labels, ed: np.where((ed == 3) & (labels % 3 == 0), 3, labels).astype("u1"), ["ES"], "the RV"),
    ],
)
def test_a_real_doubt_earns_a_warning(change, phases, doubt, spoiled):
    assert doubt in " ".join(spoiled(change, phases).warnings)


def test_a_mask_cropped_to_the_heart_is_whole(spoiled, clean):
    subject = spoiled(lambda labels, ed: labels[ndimage.find_objects(np.minimum(ed + labels, 1))[0][:2]], ["ED"])
    assert subject.heart.surfaces == SURFACES and not any("runs out" in warning for warning in subject.warnings)


def test_a_repeated_slice_counts_once(spoiled, clean):
    subject = spoiled(lambda labels, ed: np.insert(labels, (k := extent(ed, 1, 2)[4]), labels[..., k], axis=2))
    assert cf.measure(subject.heart) == pytest.approx(cf.measure(clean.heart), rel=0.001)
    assert "repeats" in subject.warnings[0]


def test_a_mask_that_lost_its_header_takes_its_images(volumes, save, clean, tmp_path):
    for phase in PHASES:
        save(tmp_path / f"seg_sa_{phase}.nii.gz", volumes[f"sa_{phase}"][0], np.eye(4))
    with pytest.raises(cf.CardioformError, match="spacing is lost"):
        cf.reconstruct_subject(tmp_path)
    labels, affine = volumes["sa_ED"]
    save(tmp_path / "sa_ED.nii.gz", np.random.default_rng(0).random(labels.shape), affine)
    np.testing.assert_allclose(cf.reconstruct_subject(tmp_path).heart.to_source, clean.heart.to_source, atol=1e-3)


@pytest.mark.parametrize(
    "grid", [np.diag([0.5, 0.5, 1, 1]), np.diag([1, 1, -1, 1]) + 13 * np.eye(4, k=1) * np.eye(4)[3]]
)
def test_poses_follow_a_mask_that_was_resampled(grid, stack, volumes, tmp_path):
    labels, affine = volumes["sa_ED"]
    poses = slice_poses(affine, labels.shape[2])
    poses[::2, :3, 3] += 2 * affine[:3, 0]
    (stack(tmp_path) / "poses.json").write_text(json.dumps({"sa": poses.tolist()}))
    before = cf.reconstruct_subject(tmp_path)
    for path in tmp_path.glob("*.nii.gz"):
        data = np.asarray(nibabel.load(path).dataobj)
        shape = np.rint(np.abs(data.shape / np.diag(grid)[:3])).astype(int)
        nibabel.save(
            nibabel.Nifti1Image(
                ndimage.affine_transform(data, grid, output_shape=tuple(shape), order=0), affine @ grid
            ),
            path,
        )
    after = cf.reconstruct_subject(tmp_path)
    assert cf.measure(after.heart) == pytest.approx(cf.measure(before.heart), rel=0.02)
    assert after.values["shift_mm"] == pytest.approx(before.values["shift_mm"], abs=0.1)


def test_the_order_of_the_rows_does_not_choose_the_layout(make_cohort, tmp_path):
    cohort = make_cohort(tmp_path / "study", [f"p{n:02}" for n in range(16)])
    table = cohort.table.copy()
    table.loc[:5, ES] = np.nan
    for subject in cohort.subjects[:6]:
        write_heart(cohort.heart(subject).select(["ED"]), heart_path(cohort.folder, subject))
    assert {replace(cohort, table=rows).layout()[0] for rows in (table, table[::-1])} == {PHASES}
