"""Inputs at each stated limit on size, and just past it, with each process capped at 4 GB.

python benchmarks/limits.py
"""

import tempfile
from pathlib import Path

import nibabel
import numpy as np
from timing import command, print_header, print_row

import cardioform as cf
from cardioform.formats.scans.clouds import MAX_BYTES
from cardioform.formats.scans.volumes import MAX_VOXELS
from cardioform.study.hearts.generate import MOST_HEARTS
from cardioform.study.report import MOST_HEARTS as MOST_DRAWN

SIDE = 512


def cine(folder, over):
    """A mask of two-byte voxels, whose frames alternate between ED and ES."""
    images = [nibabel.load(folder / f"scans/synthetic01/seg_sa_{phase}.nii.gz") for phase in ("ED", "ES")]
    frames = MAX_VOXELS // (SIDE**2 * images[0].shape[2]) + over
    voxels = np.zeros((SIDE, SIDE, images[0].shape[2], frames), np.int16, order="F")
    for first, image in enumerate(images):
        voxels[: image.shape[0], : image.shape[1], :, first::2] = np.asarray(image.dataobj)[..., None]
    nibabel.save(nibabel.Nifti1Image(voxels, images[0].affine), folder / "seg_sa.nii.gz")
    return "reconstruct seg_sa.nii.gz"


def cloud(folder, over):
    points = cf.read_cohort(folder / "hearts").heart("synthetic00001").points[0]
    rows = np.column_stack([points.reshape(-1, 3), np.repeat([1.0, 2, 3], points.shape[1])])
    np.save(folder / "cloud.npy", np.tile(rows, (MAX_BYTES // rows.nbytes + over, 1)))
    return "reconstruct cloud.npy"


CASES = {
    f"A mask of {MAX_VOXELS:,} voxels": cine,
    f"A cloud of {MAX_BYTES // 10**6} MB": cloud,
    "200,000 points a surface": lambda folder, over: f"run scans --points {200_000 + over}",
    f"{MOST_DRAWN} hearts drawn": lambda folder, over: f"report hearts --hearts {MOST_DRAWN + over}",
}

if __name__ == "__main__":
    print_header("Limit", "At it, s", "Peak MB", "Past it, refused in s")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        cf.write_example_scans(folder / "scans", 1)
        cf.planted_cohort(folder / "hearts", MOST_DRAWN)
        for number, (limit, make) in enumerate(CASES.items()):
            at, past = (
                command(f"{make(folder, over)} -o out{number}{over}.html", folder, cap_gb=4, statuses=[2 * over])
                for over in (0, 1)
            )
            print_row(limit, at.seconds, at.peak_mb, past.seconds)
        past = command(f"generate -n {MOST_HEARTS + 1} -o many", folder, cap_gb=4, statuses=[2])
        print_row(f"{MOST_HEARTS:,} subjects", "", "", past.seconds)
