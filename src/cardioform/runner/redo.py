"""Making one subject of a cohort again, and changing its row alone in subjects.csv."""

import csv
import io
import re
import shutil
import tempfile
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from cardioform.errors import CardioformError
from cardioform.formats.atomic import atomic, copy_file
from cardioform.formats.folders.stage import SAME_SCAN
from cardioform.formats.tables.cells import squeeze
from cardioform.formats.tables.read import HEAD_ROWS, Delimited
from cardioform.formats.tables.subject_ids import identity
from cardioform.formats.tables.write import write_table
from cardioform.runner.edits import LAST_SEEN, Edits, collect_edits
from cardioform.runner.ledger import Ledger
from cardioform.runner.outputs import locked
from cardioform.runner.tasks import Record, Task, Work, attempt_subject

_NOT_COLUMNS = ("image_hash", "unused")
_SWAPPING = ".staging/swapping"
"""There for the moment in which subjects.csv is not."""


def redo_subject(
    work: Work, task: Task, out: Path, subjects: Collection[str], carried: Collection[str] = ()
) -> dict[str, Any]:
    """Do `work` for one of the `subjects` in a finished folder, and return the cells of its row that were written.

    Its files that the work does not make stay, and so do the `carried` columns. The next run does it once more, since
    only a run has its input.
    """
    ledger, subject = Ledger(out), task.subject
    with locked(out):
        if not ((earlier := ledger.read(subject)) and (out / LAST_SEEN).exists() and (out / "subjects.csv").exists()):
            raise CardioformError(
                "The cohort is unfinished, or lacks its hidden files. Repeat the command that made it."
            )
        collect_edits(out, subjects, lambda table, edits: table, overwrite=False)
        (out / ".staging").mkdir(exist_ok=True)
        staging = Path(tempfile.mkdtemp(dir=out / ".staging"))
        try:
            attempt = attempt_subject(work, task, staging)
            record = attempt.record
            record |= {"fingerprint": "", "release": earlier.get("release")}
            if record["status"] != "failed":
                record["values"] |= {name: value for name, value in earlier["values"].items() if name in carried}
            cells = _cells(subject, earlier, record, out)
            # A row never says that a heart is usable while its file is not there.
            if record["status"] == "failed":
                cells = _write_row(out, subject, cells)
                ledger.forget(subject)
                ledger.write(subject, record)
            else:
                # Until the row is written, the record also says which of its cells are ours.
                ledger.commit(attempt)
                record["files"] = earlier["files"] | record["files"]
                ledger.write(subject, record | {"values": dict.fromkeys(earlier["values"]) | record["values"]})
                cells = _write_row(out, subject, cells)
                ledger.write(subject, record)
        finally:
            shutil.rmtree(staging, ignore_errors=True)
            with suppress(OSError):
                staging.parent.rmdir()
    return cells


def restore_table(out: Path) -> None:
    """Put subjects.csv back, if `redo_subject` was killed in the moment of replacing it."""
    if (out / _SWAPPING).exists():
        with locked(out):
            if not (out / "subjects.csv").exists():
                copy_file(out / LAST_SEEN, out / "subjects.csv")
            (out / _SWAPPING).unlink(missing_ok=True)


def _cells(subject: str, earlier: Record, record: Record, out: Path) -> dict[str, Any]:
    """Ours, with what a person changed in that row."""
    row = dict.fromkeys(earlier["values"]) | record["values"] | {name: record[name] for name in ("status", "message")}
    table = pd.DataFrame([{"subject": subject} | row]).drop(columns=list(_NOT_COLUMNS), errors="ignore")
    edits = Edits.read(out)
    theirs = {name: cell for name, cell in edits.cells.get(subject, {}).items() if name in table}
    return Edits(cells={subject: theirs}).applied(table, ()).drop(columns="subject").to_dict("records")[0]


def _write_row(out: Path, subject: str, cells: Mapping[str, Any]) -> dict[str, Any]:
    """Every other row stays as its user saved it."""
    text = Delimited.open(path := out / "subjects.csv")
    lines = _lines(path, text.encoding)

    def parsed(number: int) -> list[str]:
        return next(csv.reader([lines[number]], delimiter=text.separator), [])

    def joined(row: list[str]) -> str:
        csv.writer(line := io.StringIO(), delimiter=text.separator, lineterminator="\n").writerow(row)
        return line.getvalue().removesuffix("\n")

    start = next(n for n in range(HEAD_ROWS) if {"subject", "status"} <= set(map(squeeze, parsed(n))))
    header = parsed(start)
    if new := [name for name in cells if squeeze(name) not in map(squeeze, header) and pd.notna(cells[name])]:
        header += new
        lines[start:] = [joined(header), *(line + text.separator * len(new) for line in lines[start + 1 :])]
    column = {squeeze(name): index for index, name in enumerate(header)}
    name, body = _texts({"subject": subject}, out)["subject"], range(start + 1, len(lines))

    def named(number: int) -> str:
        return "".join(parsed(number)[column["subject"] :][:1]).strip()

    own = [number for number in body if name in lines[number] and named(number) == name]
    cells = dict(cells)
    for number in own or [number for number in body if identity(named(number)) in map(identity, (name, subject))]:
        row = parsed(number)
        row += [""] * (len(header) - len(row))
        if cells["status"] != "failed" and "contenthash" in column and row[column["contenthash"]]:
            cells = _as_twin(cells, row[column["message"]] if "message" in column else "")
        for title, cell in _texts(cells, out).items():
            if squeeze(title) in column:
                comma = isinstance(cells[title], float) and text.marks == {","}
                row[column[squeeze(title)]] = cell.replace(".", ",") if comma else cell
        lines[number] = joined(row)
    with atomic(path) as table, atomic(out / LAST_SEEN) as seen:
        table.write_text("\n".join([*lines, ""]), "utf-8", newline="")
        shutil.copyfile(table, seen)
        (out / _SWAPPING).touch()
        path.unlink()  # Beside a new copy, the old table would look edited.
    (out / _SWAPPING).unlink()
    return cells


def _lines(path: Path, encoding: str) -> list[str]:
    """A CSV's rows, unparsed, which is many times faster. A quoted cell may hold line breaks."""
    lines: list[str] = []
    quoted = False
    with path.open(encoding=encoding, newline="") as file:
        for line in file:
            lines.append(lines.pop() + line if quoted else line)
            quoted ^= line.count('"') % 2 == 1
    return [line.rstrip("\r\n") for line in lines]


def _as_twin(cells: dict[str, Any], earlier_message: str) -> dict[str, Any]:
    """Only a run, which sees all the subjects, can tell which are one scan. So what it said of that stays."""
    cells = {name: cell for name, cell in cells.items() if name != "content_hash"}
    twin = re.search(rf"It is {SAME_SCAN}.*", earlier_message)
    if twin and twin[0] not in cells["message"]:
        cells |= {"status": "warning", "message": f"{cells['message']} {twin[0]}".strip()}
    return cells


def _texts(cells: Mapping[str, Any], out: Path) -> dict[str, str]:
    """As `write_table` spells them."""
    with tempfile.TemporaryDirectory(dir=out / ".staging") as folder:
        write_table(pd.DataFrame([cells]), path := Path(folder, "row.csv"))
        with path.open(encoding="utf-8", newline="") as file:
            return next(csv.DictReader(file))
