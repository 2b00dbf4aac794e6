"""From a mask's own numbers to 1 LV, 2 myocardium, 3 RV."""

import numpy as np
from scipy import ndimage

from cardioform.anatomy.slices import LV, MYOCARDIUM, RV
from cardioform.errors import CardioformError

MAX_LABELS = 8


def whole_numbers(data: np.ndarray, role: str) -> np.ndarray:
    """A mask of any type as bytes, refusing anything that is an image or a probability map instead."""
    order = np.argsort(np.abs(data.strides))[::-1]
    flat = data.transpose(order).ravel()  # in the order of memory, which is many times faster
    inside = np.flatnonzero(flat != 0)
    found = np.nan_to_num(flat[inside])
    rounded = np.rint(found)
    if not found.any():
        raise CardioformError(f"{role} has no labelled voxels.")
    if rounded.min() < 0 or rounded.max() > 255 or np.mean(np.abs(found - rounded) > 0.1) > 0.01:
        raise CardioformError(
            f"{role} holds values from {found.min():.3g} to {found.max():.3g} that are not labels. "
            "Expected whole numbers from 0 to 255; resample masks with nearest-neighbour interpolation."
        )
    if (count := np.count_nonzero(np.bincount(rounded.astype(np.uint8))[1:])) > MAX_LABELS:
        raise CardioformError(f"{role} has {count} different values, like an image. Expected a mask with three.")
    labels = np.zeros(flat.shape, np.uint8)
    labels[inside] = rounded
    return labels.reshape(np.array(data.shape)[order]).transpose(np.argsort(order))


def is_mask(data: np.ndarray) -> bool:
    """Whether these voxels have as few values as a mask."""
    return len(np.unique(data.ravel("K")[:: 1 + 2 * (data.size // 400_000)])) <= MAX_LABELS + 1


def convention(labels: np.ndarray) -> np.ndarray:
    """The table from a short-axis stack's labels (i, j, slice) to ours.

    The LV is the label whose border lies most nearly all against one other, which is the myocardium. The RV is the
    largest of the rest.
    """
    touching = np.zeros((256, 256))
    labels = labels[np.ix_(*(ndimage.binary_dilation(labels.any(axis=(other, 2))) for other in (1, 0)))]
    for first, second in ((labels[1:], labels[:-1]), (labels[:, 1:], labels[:, :-1])):
        border = first != second
        np.add.at(touching, (first[border], second[border]), 1)
    touching += touching.T
    sizes = np.bincount(labels[labels > 0], minlength=256)
    enclosed = touching / np.maximum(touching.sum(axis=1, keepdims=True), 1)
    enclosed[:, 0] = 0
    enclosed[sizes < max(1, 0.02 * sizes.sum())] = 0
    cavity, wall = np.unravel_index(enclosed.argmax(), enclosed.shape)
    if enclosed[cavity, wall] < 0.65:
        raise CardioformError(
            f"Of the labels {np.flatnonzero(sizes).tolist()}, none lies inside a ring of another. "
            "Expected a short-axis mask with the LV cavity inside its myocardium."
        )
    table = np.zeros(256, np.uint8)
    sizes[[cavity, wall]] = 0
    table[sizes.argmax()] = RV if sizes.any() else 0
    table[[cavity, wall]] = LV, MYOCARDIUM
    return table
