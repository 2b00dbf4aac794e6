"""Images with their masks, to train a segmenter on."""

import numpy as np

from cardioform.anatomy.cine import LabelledImages
from cardioform.anatomy.heart import PHASES
from cardioform.anatomy.slices import LV, MYOCARDIUM, RV, SHORT_AXIS
from cardioform.errors import CardioformError
from cardioform.formats.labels import convention, whole_numbers
from cardioform.formats.masks import VIEWS, check_spacing
from cardioform.formats.nifti import read_volume
from cardioform.formats.phases import name_frames
from cardioform.formats.source import Source


def labelled_roles(source: Source, view: str) -> list[str]:
    """The view's masks that have an image: those of ED and ES, or else that of the cine."""
    roles = [
        role for role in (*(f"{view}_{phase}" for phase in PHASES), view) if {role, f"image_{role}"} <= {*source.files}
    ]
    return [role for role in roles if role != view] or roles


def read_labelled(source: Source, view: str) -> list[LabelledImages]:
    """The view at ED and ES, whichever numbers its masks use. Each long-axis slice stands alone."""
    scans = []
    for role in labelled_roles(source, view):
        mask = read_volume(source.files[role], f"The {VIEWS[view]} mask")
        image = read_volume(source.files[f"image_{role}"], f"The {VIEWS[view]} image")
        if mask.data.shape != image.data.shape:
            raise CardioformError(
                f"The {VIEWS[view]} image has shape {image.data.shape}, and its mask {mask.data.shape}."
            )
        if mask.placed and image.placed and not np.allclose(mask.to_world, image.to_world, atol=0.05):
            raise CardioformError(f"The {VIEWS[view]} image and its mask are on different grids.")
        check_spacing(image.spacing_mm)
        labels = whole_numbers(mask.data, f"The {VIEWS[view]} mask")
        if source.files[role].name.lower().startswith("seg4_"):
            labels[~np.isin(labels, (LV, MYOCARDIUM, RV))] = 0
        else:
            labels = convention(labels[..., np.count_nonzero(labels, axis=(0, 1, 2)).argmax()])[labels]
        for frame in name_frames(np.count_nonzero(labels == LV, axis=(0, 1, 2)), {}, False, False).values():
            pair = [np.moveaxis(data[..., frame], 2, 0).copy() for data in (image.data, labels)]
            parts = [slice(None)] if view == SHORT_AXIS else [slice(k, k + 1) for k in range(len(pair[0]))]
            pixel_mm, spacing_mm = image.spacing_mm[:2], float(image.spacing_mm[2])
            scans += [LabelledImages(pair[0][part], pair[1][part], pixel_mm, spacing_mm) for part in parts]
    return scans
