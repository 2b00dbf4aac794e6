"""Taking people out of a table, which stays in the form that its user saved it in."""

import codecs
import csv
from collections.abc import Callable, Container, Iterator, Sequence
from pathlib import Path

import pandas as pd

from cardioform.errors import CardioformError
from cardioform.formats.atomic import atomic
from cardioform.formats.tables.cells import squeeze
from cardioform.formats.tables.read import HEAD_ROWS, SUBJECT_NAMES, Delimited, open_table, read_sheets

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".parquet")
Reword = Callable[[str], str]


def table_subjects(path: Path) -> tuple[set[str], set[str]]:
    """A table's column names, squeezed, and the subjects of its rows."""
    try:
        table = open_table(path)
        index = _subject_index(table.header)
        subjects = () if index is None else table.read([table.header[index]]).iloc[:, 0]
        return set(map(squeeze, table.header)), set(subjects)
    except CardioformError:  # It may have several sheets, or rows that do not fit its header.
        sheets = read_sheets(path)
        names = {squeeze(cell) for rows in sheets for row in rows[:HEAD_ROWS] for cell in row}
        return names, {subject for rows in sheets for subject in _row_subjects(rows) if subject}


def redact(path: Path, subjects: Container[str], reword: Reword) -> set[str]:
    """Drop the rows of these subjects, and `reword` the other cells. Returns whose rows were reworded."""
    reworded: set[str] = set()

    def edited(rows: Sequence[Sequence[str]]) -> Iterator[list[str] | None]:
        for subject, row in zip(_row_subjects(rows), rows, strict=True):
            cells = None if subject and subject in subjects else [c if c == subject else reword(c) for c in row]
            if subject and cells not in (None, list(row)):
                reworded.add(subject)
            yield cells

    {".xlsx": _in_workbook, ".parquet": _in_parquet}.get(path.suffix.lower(), _in_text)(path, edited)
    return reworded


_Edit = Callable[[Sequence[Sequence[str]]], Iterator[list[str] | None]]


def _subject_index(row: Sequence[str]) -> int | None:
    names = [squeeze(cell) for cell in row]
    # In our own tables, `subjects` is a count.
    return next((names.index(name) for name in SUBJECT_NAMES if name in names and name != "subjects"), None)


def _row_subjects(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    index = None
    for row in rows:
        yield row[index].strip() if index is not None and index < len(row) else ""
        if index is None or "subject" in map(squeeze, row[:2]):
            index = _subject_index(row)


def _in_text(path: Path, edited: _Edit) -> None:
    text = Delimited.open(path, None)
    rows = [row for row, _ in text.head(None)]
    if (kept := [row for row in edited(rows) if row is not None]) != rows:
        with path.open("rb") as old:
            encoding = "utf-8-sig" if old.read(3) == codecs.BOM_UTF8 else text.encoding
        with atomic(path) as partial, partial.open("w", encoding=encoding, newline="") as file:
            csv.writer(file, delimiter=text.separator, lineterminator="\n").writerows(kept)


def _in_workbook(path: Path, edited: _Edit) -> None:
    import openpyxl

    book, changed = openpyxl.load_workbook(path), False
    for sheet in book.worksheets:
        rows = [["" if value is None else str(value) for value in row] for row in sheet.values]
        for number, cells in reversed(list(enumerate(edited(rows), 1))):
            changed |= cells != rows[number - 1]
            if cells is None:
                sheet.delete_rows(number)
            for column, (old, new) in enumerate(zip(rows[number - 1], cells or (), strict=False), 1):
                if old != new:
                    sheet.cell(number, column, new)
    if changed:
        with atomic(path) as partial:
            book.save(partial)


def _in_parquet(path: Path, edited: _Edit) -> None:
    table = pd.read_parquet(path)
    table = table.reset_index() if any(table.index.names) else table
    rows = [list(map(str, row)) for row in (table.columns, *table.to_numpy(object))]
    if (kept := list(edited(rows))) != rows:
        for number, cells in enumerate(kept[1:]):
            for column, (old, new) in enumerate(zip(rows[number + 1], cells or (), strict=False)):
                if old != new:
                    table.iat[number, column] = new
        with atomic(path) as partial:
            table[[cells is not None for cells in kept[1:]]].to_parquet(partial, index=False)
