from types import SimpleNamespace

import nibabel
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from cardioform.anatomy.frame import transform
from cardioform.anatomy.measures import clearance_mm
from cardioform.anatomy.surface import fit_shells
from cardioform.study.subject import reconstruct_subject
from cardioform.synthetic.ideal import ideal_shells
from cardioform.synthetic.masks import rasterised
from cardioform.synthetic.scanner import Protocol, scan


@pytest.fixture(scope="session")
def truth():
    return ideal_shells(np.random.default_rng(3), lv_ef_pct=50)


@pytest.fixture(scope="session")
def place():
    """From the true heart's frame to a scanner's."""
    matrix = np.eye(4)
    matrix[:3] = np.column_stack([Rotation.from_rotvec([0.9, -0.5, 0.4]).as_matrix(), [20, -35, 60]])
    return matrix


@pytest.fixture(scope="session")
def volumes(truth, place):
    """Labels and affine by role, such as `sa_ED`, with the slices from apex to base."""
    slices = rasterised(scan(truth, np.random.default_rng(1), Protocol(shift_mm=2)), 1.6)
    found = {}
    for piece in slices:
        found.setdefault(f"{piece.view}_{piece.phase}", []).append(piece)
    return {role: (np.stack([s.labels for s in stack], -1), place @ stack[0].to_world) for role, stack in found.items()}


@pytest.fixture(scope="session")
def save():
    def write(path, labels, affine=None, edit=None):
        image = nibabel.Nifti1Image(labels, affine)
        if edit:
            edit(image)
        path.parent.mkdir(parents=True, exist_ok=True)
        nibabel.save(image, path)
        return path

    return write


@pytest.fixture(scope="session")
def stack(volumes, save):
    """Write the short axis into a folder. `change(labels, affine)` and `edit(image)` alter each file."""

    def write(folder, change=lambda *both: both, edit=None, name="seg_sa_{}.nii.gz"):
        for phase in ("ED", "ES"):
            save(folder / name.format(phase), *change(*(part.copy() for part in volumes[f"sa_{phase}"])), edit)
        return folder

    return write


@pytest.fixture(scope="session")
def clean(stack, tmp_path_factory):
    subject = reconstruct_subject(stack(tmp_path_factory.mktemp("clean")))
    return SimpleNamespace(heart=subject.heart, values=subject.values, shells=fit_shells(subject.heart))


@pytest.fixture(scope="session")
def distance_mm():
    def largest_mean(heart, shells, matrix=None):
        """The mean distance from a heart's points to the shells, for the surface where it is largest."""
        points = heart.points[:, :, :1500] if matrix is None else transform(matrix, heart.points[:, :, :1500])
        return max(np.abs(clearance_mm(shells[at], points[at])).mean() for at in np.ndindex(points.shape[:2]))

    return largest_mean
