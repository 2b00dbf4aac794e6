"""Columns that a user has added to a folder's subjects.csv, which outlast a rerun."""

from collections.abc import Collection
from pathlib import Path

import pandas as pd

from cardioform.errors import CardioformError
from cardioform.formats.subjects_table import read_cells
from cardioform.formats.table import write_table

_ASIDE = ".added.csv"


def set_aside(out: Path, subjects: Collection[str], own: Collection[str], overwrite: bool) -> None:
    """Keep all but the `own` columns of these subjects in a hidden file, as subjects.csv may now be deleted."""
    path = next((out / name for name in ("subjects.csv", _ASIDE) if (out / name).exists()), None)
    try:
        cells = None if path is None else read_cells(path, subjects, {"message", *own} - {"subject", "status"})
    except CardioformError as error:
        if not overwrite:
            raise CardioformError(f"{error} Or add --overwrite, which makes that table again.") from error
        cells = None
    if cells is not None and set(cells) > {"subject", "status"}:
        write_table(cells.loc[[name in subjects for name in cells["subject"]]], out / _ASIDE)
    else:
        (out / _ASIDE).unlink(missing_ok=True)


def write_subjects(table: pd.DataFrame, out: Path) -> None:
    """Write subjects.csv, with the columns that were set aside."""
    if (out / _ASIDE).exists():
        added = read_cells(out / _ASIDE, set(table["subject"])).set_index("subject")
        table = table.join(
            added.drop(columns=table.columns, errors="ignore") if len(added) else added[[]], on="subject"
        )
    write_table(table, out / "subjects.csv")
    (out / _ASIDE).unlink(missing_ok=True)
