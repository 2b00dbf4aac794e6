"""What a person changed in subjects.csv. It is found by comparison with a hidden copy, and outlasts every rerun."""

import json
import logging
import math
import re
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal, InvalidOperation
from itertools import count
from pathlib import Path
from typing import Any, Self

import pandas as pd

from cardioform.anatomy.measures import MEASURES
from cardioform.digest import file_hash
from cardioform.errors import CardioformError
from cardioform.formats.atomic import copy_file, write_json
from cardioform.formats.folders.stage import check_statuses, read_cells
from cardioform.formats.tables.cells import squeeze
from cardioform.formats.tables.write import write_table

log = logging.getLogger(__name__)


LAST_SEEN = ".records/.subjects.csv"
_STORE = ".records/.edits.json"
_OLD_ASIDE = ".added.csv"
"""Where a stopped run of release 0.2.0 left the table."""
_VERDICT = ("status", "message")
_NOT_CORRECTABLE = ("status", "content_hash")
_ACROSS_MACHINES = 0.01
"""The most by which the same work's results are taken to differ."""


@dataclass
class Edits:
    """One folder's edits, those of subjects that it no longer has included.

    Attributes:
        deleted: The subjects whose rows were deleted.
        columns: The columns that were added.
        cells: By subject and column, the text that was there and the text that the person put there.
        unsure: Subjects of whom no record says what we wrote, so that their `cells` may be our own. It is true where
            the same work is being repeated, which will tell.
    """

    deleted: list[str] = field(default_factory=list)
    columns: list[str] = field(default_factory=list)
    cells: dict[str, dict[str, tuple[str, str]]] = field(default_factory=dict)
    unsure: dict[str, bool] = field(default_factory=dict)

    @classmethod
    def read(cls, out: Path) -> Self:
        try:
            return cls(**json.loads((out / _STORE).read_bytes()))
        except FileNotFoundError:
            return cls()
        except (ValueError, TypeError) as error:
            raise CardioformError(f"{out / _STORE} is corrupt. Restore it, or delete its folder.") from error

    def write(self, out: Path) -> None:
        self.cells = {subject: cells for subject, cells in self.cells.items() if cells}
        if any(vars(self).values()):
            write_json(out / _STORE, vars(self))
        else:
            (out / _STORE).unlink(missing_ok=True)

    def forget(self, subjects: Collection[str], reword: Callable[[str], str]) -> None:
        """Drop these subjects, and `reword` the cells of the others."""
        self.deleted = [subject for subject in self.deleted if subject not in subjects]
        self.unsure = {subject: same for subject, same in self.unsure.items() if subject not in subjects}
        self.cells = {
            subject: {column: (reword(ours), reword(theirs)) for column, (ours, theirs) in cells.items()}
            for subject, cells in self.cells.items()
            if subject not in subjects
        }

    def note(self, before: pd.DataFrame, after: pd.DataFrame) -> None:
        """Add what was changed between two tables of text, whose index is the subjects."""
        self.deleted = sorted({*self.deleted, *before.index} - set(after.index))
        removed = {name for name in self.columns if name not in after}
        self.columns = [name for name in after if name in self.columns or name not in before]
        restored = after.index.difference(before.index)
        # An empty status asks for our own row again. A row that was put back has nothing of ours to differ from.
        afresh = {*after.index[after["status"] == ""], *restored}
        for subject, cells in self.cells.items():
            for name in list(cells):
                if name in removed or (subject in afresh and name not in self.columns):
                    del cells[name]
        before = before.reindex(index=after.index, columns=after.columns, fill_value="")
        for subject in after.index[(before["status"] != after["status"]) & (after["status"] != "")]:
            self._note_status(subject, before.loc[subject], after.loc[subject, "status"])
        for name in after.columns.drop(list(_NOT_CORRECTABLE), errors="ignore"):
            differ = before[name] != after[name]
            for subject, old, new in zip(after.index[differ], before[name][differ], after[name][differ], strict=True):
                if name in self.columns or subject not in afresh:
                    self._note_cell(subject, name, old, new, after.at[subject, "status"] == "failed")

    def _note_status(self, subject: str, before: pd.Series, status: str) -> None:
        cells = self.cells.setdefault(subject, {})
        if status != "failed" and before["status"] in ("failed", ""):
            cells.pop("status", None)
            cells.pop("message", None)
        else:
            # What a person accepts by writing `ok` is our message of the time.
            cells["status"] = cells["message"][0] if "message" in cells else before.get("message", ""), status

    def _note_cell(self, subject: str, name: str, old: str, new: str, failed: bool) -> None:
        cells = self.cells.setdefault(subject, {})
        ours = cells[name][0] if name in cells else old
        if name == "message":
            unchanged = squeeze(new) == squeeze(ours)
        else:
            unchanged = not new if name in self.columns else _saved_again(ours, new)
        if unchanged:
            cells.pop(name, None)
            return
        cells[name] = ours, new
        if name == "message" and failed and new and squeeze(ours) not in squeeze(new):
            cells["status"] = ours, "failed"  # A reason of their own rejects a subject that we had failed too.

    def applied(self, table: pd.DataFrame, given: Collection[str]) -> pd.DataFrame:
        """Our table with the edits. `given` are the columns that the input gives."""
        self._settle(table, {"status", *given})
        self.columns = [name for name in self.columns if name not in table]
        rows = table[~table["subject"].isin(self.deleted)].set_index("subject", drop=False)
        changes: dict[str, dict[str, Any]] = {name: {} for name in self.columns}
        for subject in rows.index.intersection(list(self.cells)):
            for name in self.cells[subject]:
                changes.setdefault(name, {})[subject] = self._cell(subject, name, rows)
        for name, cells in changes.items():
            column = rows[name].astype(object) if name in rows else pd.Series(None, rows.index, object)
            column[list(cells)] = list(cells.values())
            rows[name] = column
        rejected = sum(status == "failed" for status in changes.get("status", {}).values())
        corrected = sum(len(cells) for name, cells in changes.items() if name in table and name not in _VERDICT)
        counts = {"marked failed": rejected, "rows deleted": len(table) - len(rows), "cells corrected": corrected}
        if any(counts.values()):
            kept = "; ".join(f"{what}, {number}" for what, number in counts.items() if number)
            log.info("subjects.csv keeps your changes: %s. To undo one, give its subject a row with no status.", kept)
        return rows.reset_index(drop=True)

    def _settle(self, table: pd.DataFrame, certain: Collection[str]) -> None:
        """Of the unsure cells, keep those that the same work has not given again."""
        for row in table[table["subject"].isin(list(self.unsure))].to_dict("records"):
            cells, repeated = self.cells.get(row["subject"], {}), self.unsure.pop(row["subject"])
            rejected = "status" in cells
            for name in [name for name in cells if (name in row or name in MEASURES) and name not in certain]:
                ours, theirs = _text(row.get(name)), cells[name][1]
                if name == "message" and rejected:
                    continue
                if repeated and row["status"] != "failed" and not _saved_again(ours, theirs, _ACROSS_MACHINES):
                    cells[name] = ours, theirs
                else:
                    del cells[name]

    def _cell(self, subject: str, name: str, rows: pd.DataFrame) -> object:
        cells = self.cells[subject]
        then, theirs = cells[name]
        if name not in rows:
            return theirs
        ours = _text(rows.at[subject, name])
        if name == "status":
            accepted = theirs == "warning" or squeeze(then) == squeeze(rows.at[subject, "message"])
            return theirs if theirs == "failed" or (accepted and ours != "failed") else ours
        if name == "message":
            rejected = "status" in cells and cells["status"][1] == "failed"
            return theirs if rejected or squeeze(ours) in squeeze(then + theirs) else f"{theirs} {ours}".strip()
        if not _saved_again(ours, then) and not _saved_again(ours, theirs):
            log.warning("%s keeps your %s of %r, where ours is now %r.", subject, name, theirs, ours)
            cells[name] = ours, theirs
        if pd.api.types.is_numeric_dtype(rows[name]):
            with suppress(ValueError):
                return pd.to_numeric(theirs.replace(",", "."))
        return theirs


def _text(value: Any) -> str:
    return "" if pd.isna(value) else str(value).strip()


def _saved_again(ours: str, theirs: str, tolerance: float = 0) -> bool:
    """Whether `theirs` is just what a spreadsheet makes of `ours`: rounded, or with other marks between its digits."""
    if ours.replace(",", ".") == theirs.replace(",", ".") or (ours in ("True", "False") and ours.upper() == theirs):
        return True
    if not ours:
        return theirs in ("NA", "NaN", "nan")
    plain = re.sub(r"[\s']", "", theirs)
    # Where the decimal mark is a comma, a long decimal is taken for a huge number.
    if re.fullmatch(r"-?\d+\.\d{4,}", ours) and re.fullmatch(r"-?(\d[.,]\d+E\+\d\d|\d{1,3}(\.\d{3}){2,})", plain):
        return True
    readings = [plain.replace(",", ".")]
    if grouped := re.fullmatch(r"-?\d{1,3}(?:([.,])\d{3})(?:\1\d{3})*(?:[.,]\d*)?", plain):
        readings.append(plain.replace(grouped[1], "").replace(",", "."))
    for reading in readings:
        with suppress(InvalidOperation, ValueError, OverflowError):
            number = Decimal(reading)
            last_digit = 10.0 ** int(number.as_tuple().exponent)
            if math.isclose(float(ours), number, rel_tol=max(tolerance, 1e-12), abs_tol=0.501 * last_digit):
                return True
    return False


def collect_edits(
    out: Path, subjects: Collection[str], made: Callable[[pd.DataFrame, Edits], pd.DataFrame], overwrite: bool
) -> None:
    """Store what was changed in subjects.csv since it was last seen, so that the table may now be deleted.

    Where there is no hidden copy, `made` gives the table that we had written, as far as that can be told.
    """
    path = next((out / name for name in ("subjects.csv", _OLD_ASIDE) if (out / name).exists()), None)
    seen = out / LAST_SEEN
    if path is None or (seen.exists() and file_hash(path) == file_hash(seen)):
        return
    try:
        table = _cells(path, subjects)
    except CardioformError as error:
        if not overwrite:
            raise CardioformError(f"{error} Or add --overwrite, which sets that table aside.") from error
        aside = next(free for n in count(1) if not (free := out / f"subjects_unread_{n}.csv").exists())
        path.replace(aside)
        log.warning("subjects.csv cannot be read, and is now %s. Copy your changes back from there.", aside.name)
        return
    check_statuses(table["status"][table["status"] != ""], path)
    edits = Edits.read(out)
    edits.note(_cells(seen, subjects) if seen.exists() else made(table, edits), table)
    edits.write(out)
    (out / _OLD_ASIDE).unlink(missing_ok=True)
    if path.exists():
        copy_file(path, seen)


def last_seen(out: Path, subjects: Collection[str]) -> dict[str, dict[str, str]]:
    """Each subject's cells, as subjects.csv last had them."""
    for path in (out / "subjects.csv", out / LAST_SEEN):
        with suppress(FileNotFoundError, CardioformError):
            return _cells(path, subjects).to_dict("index")
    return {}


def _cells(path: Path, subjects: Collection[str]) -> pd.DataFrame:
    cells = read_cells(path, subjects).astype(object).set_index("subject")
    return cells.assign(status=cells["status"].str.lower())


def write_subjects(table: pd.DataFrame, out: Path, given: Collection[str]) -> pd.DataFrame:
    """Write and return subjects.csv: our `table` with the edits. `given` are the columns that the input gives."""
    edits = Edits.read(out)
    if edits != Edits():
        table = edits.applied(table, given)
        edits.write(out)
    # Beside a new copy, the old table would look edited.
    (out / "subjects.csv").unlink(missing_ok=True)
    write_table(table, out / LAST_SEEN)
    copy_file(out / LAST_SEEN, out / "subjects.csv")
    return table.infer_objects()
