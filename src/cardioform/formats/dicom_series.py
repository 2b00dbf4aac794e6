"""A user's table that chooses each DICOM study's series."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from cardioform.errors import CardioformError
from cardioform.formats.source import Source
from cardioform.formats.user_table import open_table

SERIES_COLUMNS = ("series_sa", "series_2ch", "series_4ch")


def with_series(sources: Sequence[Source], path: Path) -> list[Source]:
    """The sources, with the series that a table chooses for them in their `info`. An empty cell chooses nothing."""
    table = open_table(path)
    columns = {found: name for name in SERIES_COLUMNS if (found := table.find(name))}
    if not (table.subject_column and columns):
        raise CardioformError(f"{path.name} needs a subject column and one of {', '.join(SERIES_COLUMNS)}.")
    rows = table.read([table.subject_column, *columns]).drop_duplicates().set_index(table.subject_column)
    rows.index = rows.index.str.lower()
    if rows.index.has_duplicates:
        raise CardioformError(f"{path.name} has two rows for {rows.index[rows.index.duplicated()][0]}. Keep one.")
    chosen = rows.rename(columns=columns).to_dict("index")
    if not any(source.subject in chosen for source in sources):
        raise CardioformError(f"{path.name} names none of the subjects. Use the names in subjects.csv.")
    return [
        replace(
            source, info=source.info | {name: cell for name, cell in chosen.get(source.subject, {}).items() if cell}
        )
        for source in sources
    ]
