"""A folder's subjects.csv, which users open in spreadsheets, add columns to, and save in other forms."""

import re
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import pandas as pd

from cardioform.anatomy.heart import MEASURES
from cardioform.errors import CardioformError
from cardioform.formats.cells import numbers, typed
from cardioform.formats.subjects import identity
from cardioform.formats.table import TEXT_COLUMNS
from cardioform.formats.user_table import open_table

_STATUSES = ("ok", "warning", "failed")


def read_cells(path: Path, subjects: Collection[str], without: Collection[str] = ()) -> pd.DataFrame:
    """The cells as text. A name that a spreadsheet has changed, as from 007 to 7, is restored from `subjects`."""
    table = open_table(path)
    names = {name: name for name in table.header if name}
    if any(table.find(name) not in (None, name) for name in ("subject", "status", *MEASURES)):
        names = {name: re.sub(r"\W+", "_", name.casefold()).strip("_") for name in names}
    if not {"subject", "status"} <= set(names.values()):
        raise CardioformError(f"{path} has no subject or status column. Restore them.")
    cells = table.read([name for name in names if names[name] not in without]).rename(columns=names)
    cells = cells[cells["subject"] != ""]
    cells = (cells if cells["subject"].is_unique else cells.drop_duplicates()).reset_index(drop=True)
    if len(unknown := cells["subject"][[name not in subjects for name in cells["subject"]]]):
        absent = defaultdict(list)
        for subject in set(subjects) - set(cells["subject"]):
            absent[identity(subject)].append(subject)
        restored = {name: own[0] for name in unknown if len(own := absent[identity(name)]) == 1}
        cells["subject"] = [restored.get(name, name) for name in cells["subject"]]
    if (twice := cells["subject"].duplicated()).any():
        raise CardioformError(f"{path} has rows that disagree for {cells['subject'][twice].iloc[0]}. Keep one.")
    return cells


def read_subjects(path: Path, subjects: Collection[str]) -> pd.DataFrame:
    """`read_cells`, with numbers as numbers."""
    cells = read_cells(path, subjects)
    cells["status"] = cells["status"].str.lower()
    if len(odd := cells[~cells["status"].isin(_STATUSES)]):
        subject, status = odd[["subject", "status"]].iloc[0]
        raise CardioformError(f"In {path}, {subject} has the status {status!r}. Expected ok, warning or failed.")
    return pd.DataFrame({name: _values(column) for name, column in cells.items()})


def _values(cells: pd.Series) -> pd.Series:
    if cells.name in TEXT_COLUMNS:
        return cells.astype(str)
    values = typed(cells)
    if cells.name in MEASURES:
        return numbers(values.rename(cells.name))
    if values.dtype == object:
        if cells.astype(str).str.fullmatch(r"(-?\d+(,\d+)?)?").all():
            with suppress(CardioformError):
                return numbers(cells)
        return cells.astype(str).mask((cells == "").to_numpy(bool))
    return values.astype(int) if cells.astype(str).str.fullmatch(r"-?\d{1,15}").all() else values
