"""A subject's torso as a file: its smooth skin and its electrodes, and no image."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from cardioform.anatomy.chest import Chest
from cardioform.formats.atomic import atomic
from cardioform.formats.folders.cohort import slices_path, stored_arrays

SUFFIX = ".torso.npz"


def chest_path(cohort: Path, subject: str) -> Path:
    return slices_path(cohort, subject).with_name(subject + SUFFIX)


def write_chest(chest: Chest, to_source: np.ndarray, path: Path) -> None:
    """`to_source` is the heart's. With it, the file still fits a heart that is made again from the same scan."""
    with atomic(path) as partial:
        np.savez_compressed(partial, **vars(chest), to_source=to_source)


def read_chest(path: Path, to_source: np.ndarray | None = None) -> Chest:
    """In the frame of the heart that has this `to_source`, or else of the heart that it was made with."""
    with stored_arrays(path) as arrays:
        chest = Chest(
            arrays["radii"], float(arrays["height"]), arrays["to_heart"], arrays["sites"], str(arrays["origin"])
        )
        if to_source is None or np.array_equal(to_source, arrays["to_source"]):
            return chest
        return replace(chest, to_heart=np.linalg.inv(to_source) @ arrays["to_source"] @ chest.to_heart)
