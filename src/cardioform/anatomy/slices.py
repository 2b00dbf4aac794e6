"""Slices and the contours drawn on them."""

from dataclasses import dataclass

import numpy as np

from cardioform.digest import digest
from cardioform.errors import CardioformError

LV, MYOCARDIUM, RV = 1, 2, 3
SCAR = 4
"""While masks are read. A `Slice` has it as myocardium, and keeps it apart too."""
SHORT_AXIS = "sa"
SEGMENTED_VIEWS = ("2ch", "4ch")
"""The long-axis views that have a segmenter."""


@dataclass(frozen=True, eq=False)
class Slice:
    """The `labels` (i, j) of one plane (1 LV, 2 myocardium, 3 RV) of a `view` (`sa`, `2ch`, `4ch`) at one `phase`.

    `to_world` takes pixel (i, j, 0, 1) to true, right-handed millimetres. Its third column spans one slice spacing.
    `image`, if there is one, lies under the labels, and `scar` is true in the part of the myocardium labelled so.
    """

    labels: np.ndarray
    to_world: np.ndarray
    view: str
    phase: str
    image: np.ndarray | None = None
    scar: np.ndarray | None = None

    def __post_init__(self) -> None:
        if self.labels.ndim != 2 or self.to_world.shape != (4, 4):
            raise CardioformError(
                f"Expected 2D labels and a 4x4 matrix, got shapes {self.labels.shape} and {self.to_world.shape}."
            )
        if self.image is not None and self.image.shape != self.labels.shape:
            raise CardioformError(f"Expected an image of shape {self.labels.shape}, got {self.image.shape}.")


@dataclass(frozen=True)
class Segmented:
    """Marks the segmenter's own masks, uncorrected. They get an estimated base, and are fitted as one motion."""

    fixed: tuple[str, ...] = ()
    """Those of ED and ES whose frames the user chose."""
    bundled: bool = False
    """Whether the bundled short-axis network drew them. Its habits are known, and are allowed for."""
    bundled_long_axis: bool = False
    """Whether the bundled long-axis network drew any of them."""


@dataclass(frozen=True, eq=False)
class Scan:
    """All of a subject's slices, the empty ones included. `to_source` takes their world to the input's own."""

    slices: tuple[Slice, ...]
    to_source: np.ndarray
    geometry: str = ""
    """What placed the slices, where the input offered a choice."""
    warnings: tuple[str, ...] = ()
    image_hash: str = ""
    """A hash of the intensities at ED, if there is an image. It is equal for one scan labelled twice."""
    unused: tuple[tuple[str, str], ...] = ()
    """What the input held besides, and why it was not used."""
    segmented: Segmented | None = None

    def content_hash(self) -> str:
        """A hash of the short-axis pixel counts at ED and ES, which no flip, crop or order of slices changes."""
        counts = sorted(
            (piece.phase, *(int(np.count_nonzero(piece.labels == label)) for label in (LV, MYOCARDIUM, RV)))
            for piece in self.slices
            if piece.view == SHORT_AXIS and piece.phase in ("ED", "ES") and piece.labels.any()
        )
        return digest(repr(counts))


def widening(heights: np.ndarray, areas: np.ndarray) -> float:
    """Positive if a ventricle with these cross-sections widens with height, so that its base is at the top."""
    present = areas > 0
    if present.sum() < 2:
        return 0.0
    heights, areas = heights[present], areas[present]
    return float((np.average(heights, weights=areas) - heights.mean()) / max(np.ptp(heights), 1e-9))
