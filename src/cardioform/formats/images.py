"""NIfTI cine images: ACDC, ukbb_cardiac, M&Ms, or any files that a manifest names."""

from typing import Any

import numpy as np

from cardioform.anatomy.cine import Cine
from cardioform.anatomy.heart import PHASES
from cardioform.anatomy.slices import SHORT_AXIS
from cardioform.errors import CardioformError
from cardioform.formats.masks import VIEWS, check_spacing
from cardioform.formats.nifti import read_volume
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
        given = {
            phase: int(source.info[key]) - 1 for phase in PHASES if (key := f"{phase.lower()}_frame") in source.info
        }
        phases = {"ED": 0} if len(images) == 1 else given if view == SHORT_AXIS else {}
    else:
        phases = {role[-2:]: index for index, role in enumerate(roles)}
    if view not in source.files and "ED" not in phases:
        raise CardioformError(f"{name} at ED is missing.")
    poses = np.repeat(first.to_world[None], images.shape[1], axis=0)
    poses[:, :, 3] += np.arange(len(poses))[:, None] * first.to_world[:, 2]
    loaded: Any = nibabel.load(source.files[roles[0]])
    return Cine(images, poses, phases=phases), Grid(loaded.header, first.axes, np.arange(len(poses))), first.placed
