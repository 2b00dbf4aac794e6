"""A user's table of electrode positions."""

from pathlib import Path

import numpy as np
import pandas as pd

from cardioform.anatomy.ecg import ELECTRODES
from cardioform.errors import CardioformError
from cardioform.formats.cells import numbers, squeeze
from cardioform.formats.user_table import read_sheets


def read_electrodes(path: Path) -> np.ndarray:
    """The (10, 3) positions in a table with a row for each electrode. With no header, x, y and z follow its name."""
    rows = [[*row, "", "", ""] for sheet in read_sheets(path) for row in sheet]
    words = [[squeeze(cell).removesuffix("mm") for cell in row] for row in rows]
    header = next((row for row in words if set("xyz") <= set(row)), None)
    positions = []
    for name in ELECTRODES:
        found = [
            (row, cells.index(name.lower())) for row, cells in zip(rows, words, strict=True) if name.lower() in cells
        ]
        if len(found) != 1:
            raise CardioformError(f"Expected one row `{name}, x, y, z` in {path.name}, got {len(found)}.")
        row, at = found[0]
        positions += [row[min(header.index(axis), len(row) - 1)] for axis in "xyz"] if header else row[at + 1 : at + 4]
    values = numbers(pd.Series(positions, name="x, y or z")).to_numpy().reshape(-1, 3)
    if np.isnan(values).any():
        raise CardioformError(f"In {path.name}, {ELECTRODES[np.isnan(values).any(axis=1).argmax()]} lacks x, y or z.")
    return values
