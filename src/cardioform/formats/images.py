"""NIfTI cine images: ACDC, ukbb_cardiac, M&Ms, or any files that a manifest names."""

from typing import Any

import numpy as np

from cardioform.anatomy.cine import Cine
from cardioform.anatomy.heart import PHASES
from cardioform.anatomy.slices import SHORT_AXIS
from cardioform.errors import CardioformError
from cardioform.formats.frames import VIEWS
from cardioform.formats.nifti import check_spacing, read_volume, slice_poses
from cardioform.formats.phases import given_frames
from cardioform.formats.segmentation import Grid
from cardioform.formats.source import Source


def read_images(source: Source, view: str) -> tuple[Cine, Grid, bool] | None:
    """A view's cine, or else its ED and ES; its grid; and whether its header places it in the scanner."""
    import nibabel

    roles = [view] if view in source.files else [r for phase in PHASES if (r := f"{view}_{phase}") in source.files]
    if not roles:
        return None
    name = f"The {VIEWS[view]} image"
    volumes = [read_volume(source.files[role], name) for role in roles]
    first = volumes[0]
    if any(v.data.shape != first.data.shape or not np.allclose(v.to_world, first.to_world, atol=0.01) for v in volumes):
        raise CardioformError(f"{name}s at ED and ES are on different grids.")
    if view not in source.files and first.data.shape[3] > 1:
        raise CardioformError(f"{name} at {roles[0][-2:]} has {first.data.shape[3]} frames. Expected one.")
    check_spacing(first.spacing_mm)
    images = np.concatenate([volume.data.transpose(3, 2, 0, 1) for volume in volumes])
    if view in source.files:
        phases = {"ED": 0} if len(images) == 1 else given_frames(source.info) if view == SHORT_AXIS else {}
    else:
        phases = {role[-2:]: index for index, role in enumerate(roles)}
    if view not in source.files and "ED" not in phases:
        raise CardioformError(f"{name} at ED is missing.")
    poses = slice_poses(first.to_world, images.shape[1])
    loaded: Any = nibabel.load(source.files[roles[0]])
    return Cine(images, poses, phases=phases), Grid(loaded.header, first.axes, np.arange(len(poses))), first.placed
