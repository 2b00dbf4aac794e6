"""A cohort's slices/<subject>.npz: cropped masks and image previews, placed in the heart frame."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cardioform.anatomy.slices import Slice
from cardioform.formats.atomic import atomic
from cardioform.formats.cohort import stored_arrays


def slices_path(folder: Path, subject: str) -> Path:
    """Where a subject's slices are. A subject that was not made from masks has none."""
    return folder / "slices" / f"{subject}.npz"


def write_slices(slices: Sequence[Slice], path: Path) -> None:
    """Store the slices, with each image scaled to bytes."""
    arrays: dict[str, Any] = {
        "views": [piece.view for piece in slices],
        "phases": [piece.phase for piece in slices],
        "to_heart": [piece.to_world for piece in slices],
        "shapes": [piece.labels.shape for piece in slices],
        "has_image": [piece.image is not None for piece in slices],
        "labels": np.concatenate([piece.labels.astype(np.uint8).ravel() for piece in slices]),
        "images": np.concatenate([_preview(piece).ravel() for piece in slices]),
    }
    with atomic(path) as partial:
        np.savez_compressed(partial, **arrays)


def read_slices(path: Path) -> list[Slice]:
    """The labelled slices: short axis from apex to base, then the long-axis views, for each phase in turn.

    Each `to_world` leads to the heart frame, with the slice's misalignment corrected.
    """
    with stored_arrays(path) as arrays:
        ends = np.cumsum(arrays["shapes"].prod(axis=1))[:-1]
        pixels = (np.split(arrays[name], ends) for name in ("labels", "images"))
        rest = (arrays[name] for name in ("shapes", "to_heart", "views", "phases", "has_image"))
        return [
            Slice(labels.reshape(shape), matrix, str(view), str(phase), image.reshape(shape) if has_image else None)
            for labels, image, shape, matrix, view, phase, has_image in zip(*pixels, *rest, strict=True)
        ]


def _preview(piece: Slice) -> np.ndarray:
    if piece.image is None:
        return np.zeros(piece.labels.shape, np.uint8)
    image = np.nan_to_num(piece.image.astype(np.float32))
    low, high = np.percentile(image[::2, ::2], [0.5, 99.5])
    return (255 * np.clip((image - low) / max(high - low, 1e-9), 0, 1)).astype(np.uint8)
