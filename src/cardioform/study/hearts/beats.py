"""The surfaces from which a subject's tables, curves, pictures and exports all come."""

from pathlib import Path

import numpy as np
import pandas as pd

from cardioform.anatomy.function import Acquisition, is_cine
from cardioform.anatomy.phases import key_phases
from cardioform.anatomy.shell import Shells
from cardioform.anatomy.surface import fit_shells
from cardioform.formats.folders.cohort import read_beat, read_heart
from cardioform.formats.tables.body import read_body

_VALVE = "valve plane"


def beat_of(path: Path) -> Shells | None:
    """Every frame of the heart in this file: its stored beat, or else its own phases if those are a cine's."""
    if (beat := read_beat(path)) is not None:
        return beat
    heart = read_heart(path)
    return fit_shells(heart) if is_cine(heart) else None


def beat_or_key_phases(path: Path) -> Shells:
    """`beat_of`, or for a heart with no cine, ED and ES."""
    if (beat := beat_of(path)) is not None:
        return beat
    heart = read_heart(path)
    return fit_shells(heart.select(key_phases(heart.phases)))


def acquisitions(table: pd.DataFrame) -> dict[str, Acquisition]:
    """What the input of each subject showed, by a cohort's table."""
    made = table.reindex(columns=["base", "rv_base", "views", "valve_by"]).astype(object).fillna("").astype(str)
    mitral = made["base"] == _VALVE
    # Before there was an rv_base, a four-chamber view fixed both valves.
    tricuspid = made["views"].str.contains("4ch") & np.where(made["rv_base"] == "", mitral, made["rv_base"] == _VALVE)
    rough, rates = made["valve_by"] == "bundled segmenter", read_body(table)[0]["heart_rate_bpm"]
    rows = zip(table["subject"], mitral, tricuspid, rates, rough, strict=True)
    return {subject: Acquisition(bool(lv), bool(rv), float(rate), bool(off)) for subject, lv, rv, rate, off in rows}
