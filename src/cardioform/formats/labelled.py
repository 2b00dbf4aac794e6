"""Images with their masks, to train a segmenter on."""

from pathlib import Path

import numpy as np

from cardioform.anatomy.cine import LabelledImages
from cardioform.anatomy.heart import PHASES
from cardioform.anatomy.slices import LV, MYOCARDIUM, RV, SHORT_AXIS
from cardioform.errors import CardioformError
from cardioform.formats.frames import VIEWS
from cardioform.formats.labels import convention, whole_numbers
from cardioform.formats.nifti import check_spacing, read_volume
from cardioform.formats.phases import name_frames
from cardioform.formats.source import Source


def labelled_files(source: Source, view: str) -> list[tuple[Path, Path]]:
    """The view's pairs of image and mask: those of ED and ES, or else that of the cine."""
    prefixes = ("", "mask_") if source.layout == "images" else ("image_", "")
    for roles in ([f"{view}_{phase}" for phase in PHASES], [view]):
        pairs = [[source.files.get(prefix + role) for prefix in prefixes] for role in roles]
        if found := [(image, mask) for image, mask in pairs if image and mask]:
            return found
    return []


def read_labelled(source: Source, view: str) -> list[LabelledImages]:
    """The view at ED and ES, whichever numbers its masks use. Each long-axis slice stands alone."""
    scans = []
    for image_path, mask_path in labelled_files(source, view):
        image = read_volume(image_path, f"The {VIEWS[view]} image")
        mask = read_volume(mask_path, f"The {VIEWS[view]} mask")
        if mask.data.shape != image.data.shape:
            raise CardioformError(
                f"The {VIEWS[view]} image has shape {image.data.shape}, and its mask {mask.data.shape}."
            )
        if mask.placed and image.placed and not np.allclose(mask.to_world, image.to_world, atol=0.05):
            raise CardioformError(f"The {VIEWS[view]} image and its mask are on different grids.")
        check_spacing(image.spacing_mm)
        labels = whole_numbers(mask.data, f"The {VIEWS[view]} mask")
        if mask_path.name.lower().startswith("seg4_"):
            labels[~np.isin(labels, (LV, MYOCARDIUM, RV))] = 0
        else:
            labels = convention(labels[..., np.count_nonzero(labels, axis=(0, 1, 2)).argmax()])[labels]
        for frame in name_frames(np.count_nonzero(labels == LV, axis=(0, 1, 2)), {}, False, False).values():
            pair = [np.moveaxis(data[..., frame], 2, 0).copy() for data in (image.data, labels)]
            parts = [slice(None)] if view == SHORT_AXIS else [slice(k, k + 1) for k in range(len(pair[0]))]
            pixel_mm, spacing_mm = image.spacing_mm[:2], float(image.spacing_mm[2])
            scans += [LabelledImages(pair[0][part], pair[1][part], pixel_mm, spacing_mm) for part in parts]
    return scans
