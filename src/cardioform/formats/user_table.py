"""Tables as users save them: CSV, TSV, Parquet or Excel, with any separator and any title above the header."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from zipfile import BadZipFile

import charset_normalizer
import pandas as pd
import pyarrow as pa
import pyarrow.compute
import pyarrow.csv

from cardioform.errors import CardioformError
from cardioform.formats.cells import squeeze

SUBJECT_NAMES = (
    *("subject", "subjectid", "subjects", "eid", "feid", "participanteid", "participantid", "participant"),
    *("patientid", "patient", "id", "caseid", "studyid"),
)
"""What the subject column may be called, best first, once squeezed."""
_HEAD_BYTES, _HEAD_ROWS = 1 << 20, 50


@dataclass(frozen=True, eq=False)
class UserTable:
    """A table whose header is known, and whose columns are read only when asked for."""

    name: str
    header: list[str]
    _read: Callable[[list[int]], pa.Table]

    @property
    def subject_column(self) -> str | None:
        return next((name for known in SUBJECT_NAMES for name in self.header if squeeze(name) == known), None)

    def find(self, name: str) -> str | None:
        """The column of this name, or else of this name but for letter case, spaces and punctuation."""
        found = [n for n in self.header if n == name] or [n for n in self.header if squeeze(n) == squeeze(name) != ""]
        if len(found) > 1:
            raise CardioformError(f"{self.name} has {len(found)} columns named {name}. Rename all but one.")
        return found[0] if found else None

    def read(self, columns: Sequence[str]) -> pd.DataFrame:
        """These columns as trimmed text, without the rows that are empty in all of them or that repeat the header."""
        columns = list(dict.fromkeys(columns))
        with _readable(self.name):
            table = self._read([self.header.index(self.find(name) or name) for name in columns])
            text = [pa.compute.utf8_trim_whitespace(cells.cast(pa.string()).fill_null("")) for cells in table.columns]
        frame = pa.table(text, columns).to_pandas(types_mapper=pd.ArrowDtype)
        return frame[(frame != "").any(axis=1) & (frame != columns).any(axis=1)].reset_index(drop=True)


def open_table(source: Path | str | pd.DataFrame) -> UserTable:
    if isinstance(source, pd.DataFrame):
        return _in_memory("The table", [str(name).strip() for name in source], source)
    path = Path(source)
    with _readable(path.name):
        kind = _kind(path)
        if kind == "parquet":
            from pyarrow import parquet

            names = parquet.read_schema(path).names
            return UserTable(
                path.name,
                [name.strip() for name in names],
                lambda wanted: _flat(parquet.read_table(path, columns=[names[i] for i in wanted])),
            )
        if kind == "text":
            return _delimited(path)
        sheets = sorted(_sheets(path), key=lambda rows: not any(map(_names_subjects, rows[:_HEAD_ROWS])))
        if len(sheets) > 1 and any(map(_names_subjects, sheets[1][:_HEAD_ROWS])):
            raise CardioformError(f"{path.name} has several sheets of subjects. Save the one to use by itself.")
        start = _header_row(sheets[0] if sheets else [], path.name)
        header = [cell.strip() for cell in sheets[0][start]]
        return _in_memory(path.name, header, pd.DataFrame(sheets[0][start + 1 :], columns=range(len(header))))


def read_sheets(path: Path) -> list[list[list[str]]]:
    """Every cell of a small file, by sheet and row, whether or not it has a header."""
    with _readable(path.name):
        kind = _kind(path)
        if kind == "parquet":
            table = open_table(path)
            return [[table.header, *table.read(table.header).to_numpy().tolist()]]
        if kind == "excel":
            return _sheets(path)
        text = _text(path, None)[0]
        return [list(csv.reader(io.StringIO(text, newline=""), delimiter=_separator(text)))]


def _names_subjects(row: Sequence[str]) -> bool:
    return any(squeeze(cell) in SUBJECT_NAMES for cell in row)


@contextmanager
def _readable(name: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, csv.Error, BadZipFile, UnicodeError, KeyError) as error:
        raise CardioformError(
            f"{name} cannot be read as a table ({type(error).__name__}). Save it as UTF-8 CSV, Parquet or .xlsx."
        ) from error


def _kind(path: Path) -> str:
    with path.open("rb") as file:
        start = file.read(4)
    if start == b"\xd0\xcf\x11\xe0":
        raise CardioformError(f"{path.name} is an old or encrypted Excel file. Save it as .xlsx or CSV.")
    return {b"PAR1": "parquet", b"PK\x03\x04": "excel"}.get(start, "text")


def _sheets(path: Path) -> list[list[list[str]]]:
    sheets = pd.read_excel(path, None, header=None, dtype=str, na_filter=False, engine="openpyxl").values()
    return [sheet.fillna("").to_numpy().tolist() for sheet in sheets if len(sheet)]


def _flat(table: pa.Table) -> pa.Table:
    """With each list, such as a visit's illness codes, joined by bars."""
    columns = [
        pa.compute.binary_join(cells.cast(pa.list_(pa.string())), "|") if pa.types.is_nested(cells.type) else cells
        for cells in table.columns
    ]
    return pa.table(columns, table.column_names)


def _in_memory(name: str, header: list[str], frame: pd.DataFrame) -> UserTable:
    def read(wanted: list[int]) -> pa.Table:
        return pa.table({str(i): pa.array(frame.iloc[:, i].astype("string")) for i in wanted})

    return UserTable(name, header, read)


def _text(path: Path, size: int | None) -> tuple[str, str]:
    """Whole lines from the start of the file, and their encoding."""
    with pa.input_stream(path) as file:
        data = file.read(size)
    if len(data) == size:
        data = data[: data.rfind(b"\n") // 2 * 2].rstrip(bytes(range(128, 256)))
    match = charset_normalizer.from_bytes(data, threshold=1, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    if match is None:
        raise UnicodeError
    return str(match), codecs.lookup(match.encoding).name


def _separator(text: str) -> str:
    """The one that gives the most rows one width, and then the greatest width."""

    def merit(separator: str) -> tuple[int, int]:
        rows = csv.reader(text.splitlines()[:_HEAD_ROWS], delimiter=separator)
        widths = Counter(len(row) for row in rows if len(row) > 1)
        return max(((count, width) for width, count in widths.items()), default=(0, 0))

    return max("\t;,|", key=merit)


def _header_row(rows: list[list[str]], name: str) -> int:
    """The first of the fullest rows that name a subject column, or failing that hold no number."""

    def merit(index: int) -> tuple[bool, bool, int]:
        cells = [cell for cell in map(str.strip, rows[index]) if cell]
        words = bool(cells) and not any(re.fullmatch(r"[\d.,+-]+", cell) for cell in cells)
        return _names_subjects(cells), words and 2 * len(cells) > widest, len(cells)

    widest = max((sum(map(bool, row)) for row in rows[:_HEAD_ROWS]), default=0)
    if not widest:
        raise CardioformError(f"{name} is empty.")
    return max(range(min(len(rows), _HEAD_ROWS)), key=merit)


def _delimited(path: Path) -> UserTable:
    text, encoding = _text(path, _HEAD_BYTES)
    separator = _separator(text)
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    head = [(row, reader.line_num) for _, row in zip(range(_HEAD_ROWS), reader, strict=False)]
    header, lines = head[_header_row([row for row, _ in head], path.name)]
    names = [str(index) for index in range(len(header))]

    def read(wanted: list[int]) -> pa.Table:
        ragged: list[str] = []

        def set_aside(row: pa.csv.InvalidRow) -> str:
            ragged.append(row.text)
            return "skip"

        chosen = [names[index] for index in wanted]
        table = pa.csv.open_csv(
            path,
            pa.csv.ReadOptions(skip_rows=lines, column_names=names, encoding=encoding, block_size=16 << 20),
            pa.csv.ParseOptions(delimiter=separator, newlines_in_values=True, invalid_row_handler=set_aside),
            pa.csv.ConvertOptions(include_columns=chosen, column_types=dict.fromkeys(chosen, pa.string())),
        ).read_all()
        short = []
        for row in csv.reader(ragged, delimiter=separator, skipinitialspace=True, strict=True):
            if any(map(str.strip, row[len(header) :])):
                raise CardioformError(
                    f"In {path.name}, the row that starts {row[0]!r} has {len(row)} cells and the header "
                    f"{len(header)}. Put quotes around any cell that holds {separator!r}."
                )
            short.append({names[index]: row[index] for index in wanted if index < len(row)})
        return pa.concat_tables([table, pa.Table.from_pylist(short, table.schema)])

    return UserTable(path.name, [cell.strip() for cell in header], read)
