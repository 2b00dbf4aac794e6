"""Slices and the contours drawn on them."""

from dataclasses import dataclass

import numpy as np

from cardioform.errors import CardioformError

LV, MYOCARDIUM, RV = 1, 2, 3


@dataclass(frozen=True, eq=False)
class Slice:
    """One labelled plane (1 LV, 2 myocardium, 3 RV) of one view (`sa`, `2ch`, `4ch`) at one phase.

    `to_world` takes pixel (i, j, 0, 1) to true, right-handed millimetres. Its third column spans one slice spacing.
    """

    labels: np.ndarray
    to_world: np.ndarray
    view: str
    phase: str
    image: np.ndarray | None = None

    def __post_init__(self) -> None:
        if self.labels.ndim != 2 or self.to_world.shape != (4, 4):
            raise CardioformError(
                f"Expected 2D labels and a 4x4 matrix, got shapes {self.labels.shape} and {self.to_world.shape}."
            )
        if self.image is not None and self.image.shape != self.labels.shape:
            raise CardioformError(f"Expected an image of shape {self.labels.shape}, got {self.image.shape}.")
