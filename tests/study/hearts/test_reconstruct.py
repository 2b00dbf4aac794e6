import gzip

import nibabel
import numpy as np
import pytest

from cardioform.anatomy.surface import fit_shell
from cardioform.anatomy.thickness import clearance_mm
from cardioform.formats.folders.cohort import read_cohort, read_slices, slices_path
from cardioform.formats.folders.model import read_model
from cardioform.formats.scans.masks import write_masks
from cardioform.reconstruction.outlines import trace
from cardioform.runner.execution import Execution
from cardioform.study.hearts.reconstruct import reconstruct_cohort
from cardioform.study.hearts.subject import ReconstructionOptions, reconstruct_subject
from cardioform.synthetic.ideal import ideal_shells
from cardioform.synthetic.scanner import Protocol, rasterised, scan

QUICK = ("--method", "geometric", "--points", "3000", "--jobs", "1")


def test_bad_subjects_fail_with_their_causes_and_the_rest_go_on(cli, stack, save, volumes, tmp_path):
    root = tmp_path / "private"
    labels, affine = volumes["sa_ED"]
    huge = nibabel.Nifti1Header()
    huge.set_data_shape((30_000, 30_000, 3_000))
    whole = (stack(root / "good") / "seg_sa_ES.nii.gz").read_bytes()
    for name, content in {
        "empty": b"",
        "truncated": whole[:900],
        "huge": gzip.compress(huge.binaryblock + bytes(4)),
    }.items():
        (stack(root / name) / "seg_sa_ES.nii.gz").write_bytes(content)
    save(root / "blank" / "seg_sa.nii.gz", 0 * labels, affine)
    save(
        root / "image" / "seg_sa.nii.gz",
        np.random.default_rng(0).integers(200, size=labels.shape, dtype=np.uint8),
        affine,
    )
    save(root / "units" / "seg_sa.nii.gz", labels, affine * [[0.1], [0.1], [0.1], [1]])
    save(root / "atria" / "seg_sa.nii.gz", (labels == 1).astype(np.uint8), affine)
    (stack(root / "info") / "Info.cfg").write_text("ED: first\n")

    assert cli("reconstruct", root, "-o", tmp_path / "out", *QUICK).code == 1
    table = read_cohort(tmp_path / "out").table.set_index("subject")
    causes = {
        "empty": "empty",
        "truncated": "truncated",
        "huge": "limits",
        "blank": "no labelled",
        "image": "like an image",
    }
    for subject, cause in (causes | {"units": "units", "atria": "inside a ring", "info": "Info.cfg"}).items():
        assert table.loc[subject, "status"] == "failed"
        assert cause in table.loc[subject, "message"]
    assert table.loc["good", "status"] == "ok"
    assert not any(b"private" in path.read_bytes() for path in (tmp_path / "out").rglob("*") if path.is_file())


def test_one_scan_copied_or_labelled_twice_is_flagged(stack, save, volumes, tmp_path):
    labels, affine = volumes["sa_ED"]
    image = np.random.default_rng(0).integers(900, size=labels.shape, dtype=np.int16)

    def trimmed(count):
        def change(labels, affine):
            labels[tuple(np.argwhere(labels == 3)[:count].T)] = 0
            return labels, affine

        return change

    for name, count in {"a": 0, "b": 0, "c": 1, "d": 2, "e": 3}.items():
        stack(tmp_path / "in" / name, trimmed(count))
    for name in "cd":
        save(tmp_path / "in" / name / "sa_ED.nii.gz", image, affine)
    options = ReconstructionOptions("geometric", points=2000)
    for _ in range(2):
        cohort = reconstruct_cohort(tmp_path / "in", tmp_path / "out", options, Execution(jobs=1))
        assert list(cohort.table["message"]) == [f"It is the same scan as {other}." for other in "badc"] + [""]
        assert cohort.table["content_hash"].nunique() == 3

    slices = read_slices(slices_path(cohort.folder, "c"))
    drawn = np.concatenate([curve.points for curve in trace(slices).find("ED", "lv_endo")])
    assert np.abs(clearance_mm(fit_shell(cohort.heart("c").cloud("ED", "lv_endo")), drawn)).mean() < 0.4
    assert [piece.image is None for piece in (slices[0], slices[-1])] == [False, True]


def test_trained_network_leaves_out_the_withdrawn_and_reconstructs(cli, tmp_path):
    for seed in range(6):
        rng = np.random.default_rng(seed)
        write_masks(rasterised(scan(ideal_shells(rng), rng, Protocol(long_axis=())), 2), tmp_path / "in" / f"s{seed}")
    assert cli("reconstruct", tmp_path / "in", "-o", tmp_path / "cohort", *QUICK).code == 0
    (tmp_path / "withdrawn.txt").write_text("s2\n")
    arguments = ("--steps", 3, "--exclude", tmp_path / "withdrawn.txt", "--jobs", 1)
    assert cli("train", "completion", tmp_path / "cohort", "-o", tmp_path / "model", *arguments).code == 0
    table = read_cohort(tmp_path / "cohort").table
    assert set(read_model(tmp_path / "model", "completion").seen) == set(
        table["content_hash"][table["subject"] != "s2"]
    )
    subject = reconstruct_subject(tmp_path / "in" / "s2", ReconstructionOptions(completion=tmp_path / "model"))
    assert subject.values["method"] == "completion"
    assert subject.values["fit_mm"] == pytest.approx(0, abs=0.5)
