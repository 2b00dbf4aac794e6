"""Lists of withdrawn subjects."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path, PureWindowsPath

from cardioform.errors import CardioformError
from cardioform.formats.cells import squeeze
from cardioform.formats.subjects import identity
from cardioform.formats.user_table import SUBJECT_NAMES, read_sheets


class Withdrawn(frozenset[str]):
    """Subjects under any spelling. Only `in` knows the spellings: set arithmetic and pandas' `isin` do not."""

    found: set[str]
    """The subjects that `in` has matched so far."""

    def __new__(cls, subjects: Iterable[str] = ()) -> "Withdrawn":
        if isinstance(subjects, Withdrawn):
            return subjects
        new = super().__new__(cls, (identity(str(subject)) for subject in subjects))
        new.found = set()
        return new

    def __contains__(self, subject: object) -> bool:
        if listed := super().__contains__(name := identity(str(subject))):
            self.found.add(name)
        return listed


def read_exclusions(path: Path | str) -> Withdrawn:
    """The subjects in a plain list, or in the subject columns of any table, on every sheet.

    Where it is not clear which cells are subjects, all are taken, so that no one withdrawn is kept.
    """
    path = Path(path)
    names = [name for sheet in read_sheets(path) for cell in _subject_cells(sheet) for name in _names(cell)]
    if rounded := next((name for name in names if re.fullmatch(r"\d[.,]\d+[eE]\+?\d+", name)), None):
        raise CardioformError(f"A spreadsheet has rounded a subject in {path.name} to {rounded}. Save them as text.")
    return Withdrawn(names)


def _subject_cells(rows: list[list[str]]) -> Iterator[str]:
    columns: list[int] = []
    for row in filter(any, rows):
        cells = [row[index] for index in columns if index < len(row) and row[index].strip()]
        if not (columns or re.search(r"\d", row[0])):
            columns = [index for index, cell in enumerate(row) if squeeze(cell) in SUBJECT_NAMES]
        # A remark such as `patient` can pass for a header, so the first cell counts too, unless it may number the rows.
        yield from [*cells, *([] if re.fullmatch(r"\s*\d{1,4}\s*", row[0]) else row[:1])] if cells else row
        if all(map(str.isdecimal, row)):
            yield ",".join(row)  # The commas may only part thousands.


def _names(cell: str) -> list[str]:
    """The cell, and the names in it where it is a list of them, or a name with a remark."""
    words = re.findall(r"[^\s,;|\"'\[\]\ufeff]+", cell.split("#")[0])
    if words and words[0] in "-*\u2022":
        words = words[1:]
    listed = all(re.search(r"\d", word) for word in words) or re.search(r"[,;|]", cell)
    names = [cell.strip(), *(words if listed else words[:1])]
    # A subject may be given as the path of its folder.
    return [name for name in (*names, *(PureWindowsPath(name).name for name in names)) if name]
