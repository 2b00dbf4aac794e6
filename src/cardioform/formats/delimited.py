"""Delimited text with any common separator and encoding, streamed by column."""

import codecs
import csv
import io
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import charset_normalizer
import pyarrow as pa
import pyarrow.csv

from cardioform.errors import CardioformError

HEAD_ROWS = 50
"""The header must be among this many rows."""
_BLOCK_BYTES = 4 << 20


@dataclass(frozen=True)
class Delimited:
    path: Path
    start: str
    encoding: str
    separator: str

    @classmethod
    def open(cls, path: Path, size: int | None = _BLOCK_BYTES) -> "Delimited":
        """Learn the encoding and the separator from the whole lines among the first `size` bytes."""
        with pa.input_stream(path) as file:
            data = file.read(size)
        if len(data) == size:
            data = data[: data.rfind(b"\n") // 2 * 2].rstrip(bytes(range(128, 256)))
        matches = charset_normalizer.from_bytes(data, threshold=1, cp_isolation=["utf_8", "utf_16", "cp1252"])
        match = min(matches, key=lambda match: "utf_8" not in match.could_be_from_charset, default=None)
        if match is None:
            raise UnicodeError
        return cls(path, str(match), codecs.lookup(match.encoding).name, _separator(str(match)))

    def head(self, count: int | None) -> list[tuple[list[str], int]]:
        """The first rows, each with the number of its last line."""
        reader = csv.reader(io.StringIO(self.start, newline=""), delimiter=self.separator, skipinitialspace=True)
        return [(row, reader.line_num) for row in islice(reader, count)]

    def stream(self, skip: int, width: int, wanted: list[int]) -> Iterator[pa.Table]:
        """Some columns of the rows after the first `skip` lines. Short rows are padded, and come last."""
        names, ragged, short = [str(index) for index in range(width)], [], []
        schema = pa.schema([(names[index], pa.string()) for index in wanted])

        def set_aside(row: pa.csv.InvalidRow) -> str:
            ragged.append(row.text)
            return "skip"

        for batch in pa.csv.open_csv(
            self.path,
            pa.csv.ReadOptions(skip_rows=skip, column_names=names, encoding=self.encoding, block_size=_BLOCK_BYTES),
            pa.csv.ParseOptions(delimiter=self.separator, newlines_in_values=True, invalid_row_handler=set_aside),
            pa.csv.ConvertOptions(include_columns=schema.names, column_types=schema),
        ):
            yield pa.table(batch)
        for row in csv.reader(ragged, delimiter=self.separator, skipinitialspace=True, strict=True):
            if any(map(str.strip, row[width:])):
                raise CardioformError(
                    f"In {self.path.name}, the row that starts {row[0]!r} has {len(row)} cells and the header {width}. "
                    f"Put quotes around any cell that holds {self.separator!r}."
                )
            short.append({names[index]: row[index] for index in wanted if index < len(row)})
        yield pa.Table.from_pylist(short, schema)


def _separator(text: str) -> str:
    """The one that gives the most rows one width, and then the greatest width."""
    lines = text.splitlines()[:HEAD_ROWS]

    def merit(separator: str) -> tuple[int, int]:
        rows = csv.reader(lines, delimiter=separator)
        widths = Counter(len(row) for row in rows if len(row) > 1)
        return max(((count, width) for width, count in widths.items()), default=(0, 0))

    return max("\t;,|", key=merit)
