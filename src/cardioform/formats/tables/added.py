"""The columns that a user added to a table of ours, which outlast its being written again."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from cardioform.errors import CardioformError
from cardioform.formats.tables.cells import squeeze
from cardioform.formats.tables.read import open_table
from cardioform.formats.tables.subject_ids import restored


@dataclass(frozen=True)
class Layout:
    keys: Sequence[str]
    """The columns that name a row."""
    marks: Sequence[str]
    """Those by which the table is known from a user's own."""
    own: Collection[str]
    """All that we may have written."""


def read_added(path: Path, layout: Layout, subjects: Collection[str]) -> pd.DataFrame | None:
    """The keys and the added columns, as text, or None if the file is some other table.

    A name that a spreadsheet has changed, as from 007 to 7, is restored from `subjects`.
    """
    keys = layout.keys
    if not (path.is_file() and path.stat().st_size):
        return pd.DataFrame(columns=list(keys))
    try:
        table, ours = open_table(path), set(map(squeeze, layout.own))
    except CardioformError:
        return None
    if not all(map(table.find, (*keys, *layout.marks))):
        return None
    if not (added := [name for name in table.header if name and squeeze(name) not in ours]):
        return pd.DataFrame(columns=list(keys))
    cells = table.read([*keys, *added]).astype(object).drop_duplicates()
    cells["subject"] = restored(cells["subject"], subjects)
    cells = cells[(cells[added] != "").any(axis=1)]
    if (twice := cells.duplicated(list(keys))).any():
        raise CardioformError(f"{path} has rows that disagree for {cells['subject'][twice].iloc[0]}. Keep one.")
    return cells


def with_added(table: pd.DataFrame, added: pd.DataFrame, keys: Sequence[str]) -> pd.DataFrame:
    """The table with those columns. An added cell whose row is gone keeps a row of its own."""
    if added.shape[1] == len(keys):
        return table
    numbered = {key: pd.to_numeric(added[key], errors="coerce").astype("Int64") for key in keys if key != "subject"}
    added, rows = added.assign(**numbered), table[list(keys)].astype(object)
    alone = added[list(keys)].astype(object).merge(rows, how="left", indicator=True)["_merge"] == "left_only"
    joined = table.astype({"subject": object}).merge(added, how="left", on=list(keys))
    return pd.concat([joined, added[alone.to_numpy()]], ignore_index=True)
