"""The columns that describe a heart, and summaries of them."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from cardioform.anatomy.aha import SEGMENT_NAMES
from cardioform.anatomy.heart import MEASURES

THICKNESS = [f"thickness_{phase}_{segment:02}_mm" for phase in ("ed", "es") for segment in SEGMENT_NAMES]
_THINNEST_MM = 0.5


def code_columns(columns: Iterable[str]) -> list[str]:
    return [name for name in columns if re.fullmatch(r"z\d\d+", name)]


def log_thickness(features: pd.DataFrame) -> np.ndarray:
    """Shape (subject, phase, segment)."""
    return np.log(features[THICKNESS].to_numpy(float).clip(_THINNEST_MM)).reshape(-1, 2, len(SEGMENT_NAMES))


def departures(features: pd.DataFrame, training: pd.DataFrame) -> pd.DataFrame:
    """How far each volume and fraction lies from the training mean, since disease can move it either way."""
    columns = training.columns.intersection(MEASURES)
    return (features[columns] - training[columns].mean()).abs().add_suffix("_departure")


def wall_summary(features: pd.DataFrame) -> pd.DataFrame:
    """The mean, spread, least and greatest of log thickness at ED and ES, and of log thickening, without the apex."""
    ed, es = log_thickness(features)[..., :-1].swapaxes(0, 1)
    columns: dict[str, np.ndarray] = {}
    for name, values in {"ed": ed, "es": es, "thickening": es - ed}.items():
        mean = values.mean(axis=1)
        columns |= {f"wall_{name}_mean": mean, f"wall_{name}_sd": values.std(axis=1)}
        columns |= {f"wall_{name}_least": values.min(axis=1) - mean, f"wall_{name}_greatest": values.max(axis=1) - mean}
    return pd.DataFrame(columns, features.index)
