"""When two spellings name one participant, and lists of those who have withdrawn."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Set
from pathlib import Path, PureWindowsPath

import pandas as pd

from cardioform.errors import CardioformError
from cardioform.formats.tables.cells import squeeze
from cardioform.formats.tables.read import SUBJECT_NAMES, read_sheets

_SCAN = re.compile(r"(\d{7})_\d{5}_(\d)_\d+")
IMAGING_VISIT = 2


def identity(subject: str) -> str:
    """The name without what spreadsheets and typists change, and for a UK Biobank scan folder its participant."""
    if subject.isascii() and subject.isdecimal():
        return subject.lstrip("0") or "0"
    name = unicodedata.normalize("NFKC", subject).strip().lstrip("'").casefold()
    if scan := _SCAN.fullmatch(name):
        return scan[1]
    if re.fullmatch(r"\d([ ,.'])\d{3}\1\d{3}", name):
        return re.sub(r"\D", "", name)
    whole = re.fullmatch(r"0*(\d+)(?:[.,]0+)?", name)
    return whole[1] if whole else name


def restored(names: pd.Series, subjects: Collection[str]) -> pd.Series:
    """With each name that a spreadsheet has changed, as from 007 to 7, as it is among the `subjects`."""
    if not (unknown := {name for name in names if name not in subjects}):
        return names
    absent = defaultdict(list)
    for subject in set(subjects) - set(names):
        absent[identity(subject)].append(subject)
    found = {name: own[0] for name in unknown if len(own := absent[identity(name)]) == 1}
    return pd.Series([found.get(name, name) for name in names], names.index)


def visit(subject: str) -> int | None:
    """The UK Biobank instance in a scan's name, which is never that of recruitment."""
    scan = _SCAN.fullmatch(subject)
    return max(int(scan[2]), IMAGING_VISIT) if scan else None


def scan_name(path: str) -> str | None:
    """The last UK Biobank scan's name, such as 1234567_20209_3_0, in the path of a folder or an archive."""
    return next((scan[0] for scan in reversed([*re.finditer(rf"(?<!\d){_SCAN.pattern}", path)])), None)


def participant(subject: str) -> str:
    scan = _SCAN.fullmatch(subject)
    return scan[1] if scan else subject


def join(names: pd.Series, table: pd.DataFrame, column: str) -> pd.DataFrame:
    """The row of `table` for each of `names`, under their index. Names with no row are left out.

    A name is looked up exactly, or by its eid. Failing that `identity` is tried, unless that could be another's row.
    """
    own = table[column].astype(object)
    people = names.map(participant, na_action="ignore")
    names = names.mask(~names.isin(own) & people.isin(own), people)
    exact = names[names.isin(own)]
    loose, free = names[~names.isin(own)].dropna(), own[~own.isin(exact)]
    keys = loose.map(identity)
    keys = keys[loose.map(participant).groupby(keys).transform("nunique") == 1]
    # One scan's row says nothing of the same participant's other scan.
    free = free[
        ~free.str.fullmatch(_SCAN).astype(bool) | free.map(identity).isin(keys[loose.map(participant) == loose])
    ]
    found = []
    for wanted, offered in ((exact, own), (keys, free.map(identity))):
        offered = offered[offered.isin(wanted)]
        rows = table.loc[offered.index].astype(object).assign(**{column: offered}).drop_duplicates()
        if (twice := rows[column].duplicated()).any():
            raise CardioformError(
                f"The table has rows that disagree for {wanted[wanted == rows[column][twice].iloc[0]].index[0]}. "
                "Keep one row for each subject."
            )
        wanted = wanted[wanted.isin(offered)]
        found.append(rows.set_index(column, drop=False).loc[wanted].set_axis(wanted.index))
    return pd.concat(found)


class Withdrawn(Set[str]):
    """A set of subjects, in which two spellings of one participant are the same member."""

    def __init__(self, subjects: Iterable[object] = ()) -> None:
        self._identities = frozenset(identity(str(subject)) for subject in subjects)

    def __contains__(self, subject: object) -> bool:
        return identity(str(subject)) in self._identities

    def __iter__(self) -> Iterator[str]:
        return iter(self._identities)

    def __len__(self) -> int:
        return len(self._identities)


def read_exclusions(path: Path | str) -> Withdrawn:
    """The withdrawn subjects in the file at `path`: a plain list, or the subject columns of any table or sheet.

    Where it is not clear which cells are subjects, all are taken, so that no one withdrawn is kept.
    """
    path = Path(path)
    names = [name for sheet in read_sheets(path) for cell in _subject_cells(sheet) for name in _names(cell)]
    if rounded := next((name for name in names if re.fullmatch(r"\d[.,]\d+[eE]\+?\d+", name)), None):
        raise CardioformError(f"A spreadsheet has rounded a subject in {path.name} to {rounded}. Save them as text.")
    return Withdrawn(names)


def _subject_cells(rows: list[list[str]]) -> Iterator[str]:
    columns: list[int] = []
    width = 0
    for row in filter(any, rows):
        cells = [row[index] for index in columns if index < len(row) and row[index].strip()]
        yield from row[width:] if width == 1 else ()  # A list under a heading may be written across the line.
        if not (columns or re.search(r"\d", row[0])):
            columns = [index for index, cell in enumerate(row) if squeeze(cell) in SUBJECT_NAMES]
            width = len(row) if columns else 0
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
