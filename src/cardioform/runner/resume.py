"""What a rerun keeps of an earlier run, and what it deletes."""

import json
import shutil
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from cardioform.digest import file_hash
from cardioform.errors import CardioformError
from cardioform.formats.folders.stage import read_cells
from cardioform.formats.tables.write import write_table
from cardioform.runner.execution import Execution
from cardioform.runner.outputs import locked, remove_derived, require_overwrite
from cardioform.runner.tasks import Attempt, Record

_ASIDE = ".added.csv"


@dataclass(frozen=True)
class Ledger:
    out: Path

    def subjects(self) -> Iterator[str]:
        return (path.stem for path in (self.out / ".records").glob("[!.]*.json"))

    def read(self, subject: str) -> Record | None:
        """The record, or None if there is none or it was cut short."""
        try:
            return json.loads(self._path(subject).read_bytes())
        except (FileNotFoundError, ValueError):
            return None

    def intact(self, subject: str, record: Record) -> bool:
        """Whether the files are as they were made. Only those touched since are read."""
        recorded = self._path(subject).stat().st_mtime_ns if record["files"] else 0
        try:
            for name, (size, made) in record["files"].items():
                found = (self.out / name).stat()
                if found.st_size != size or (found.st_mtime_ns > recorded and file_hash(self.out / name) != made):
                    return False
        except (OSError, TypeError):
            return False
        return True

    def commit(self, attempt: Attempt) -> None:
        """Move a subject's files into place. The record goes first, so that no file is ever there without one."""
        self._path(attempt.subject).parent.mkdir(exist_ok=True)
        self._path(attempt.subject).write_text(json.dumps(attempt.record))
        if attempt.folder:
            for name in attempt.record["files"]:
                (self.out / name).parent.mkdir(parents=True, exist_ok=True)
                (attempt.folder / name).replace(self.out / name)
            shutil.rmtree(attempt.folder, ignore_errors=True)

    def forget(self, subject: str) -> None:
        """Delete a subject's files, the folders that this empties, and its record."""
        for name in map(Path, (self.read(subject) or {"files": ()})["files"]):
            if not name.anchor and ".." not in name.parts:
                (self.out / name).unlink(missing_ok=True)
                with suppress(OSError):
                    for folder in name.parents[:-1]:
                        (self.out / folder).rmdir()
        self._path(subject).unlink(missing_ok=True)

    def _path(self, subject: str) -> Path:
        return self.out / ".records" / f"{subject}.json"


def clear_outdated(
    ledger: Ledger,
    earlier: dict[str, Any] | None,
    inputs: dict[str, str],
    info_columns: set[str],
    settings: dict[str, Any],
    execution: Execution,
    cache: bool,
) -> set[str]:
    """Delete what an earlier run left that no longer holds, and return the subjects that need no more work.

    `inputs` are the subjects' fingerprints, and `info_columns` the columns that their input gives.
    """
    out, changed = ledger.out, earlier is not None and earlier["settings"] != settings
    recorded, finished, kept = set(ledger.subjects()), set(), set()
    columns: set[str] = set()
    for subject in recorded:
        if (record := ledger.read(subject)) and record["status"] != "failed":
            finished.add(subject)
            columns.update(record["values"])
            if not changed and record["fingerprint"] == inputs.get(subject) and ledger.intact(subject, record):
                kept.add(subject)
    if earlier and not recorded and (out / "subjects.csv").exists():
        finished = set(earlier["inputs"])  # The folder was copied without its hidden files.
    withdrawn = execution.report_withdrawn(recorded | finished)
    dropped = set() if cache else finished - set(inputs) - withdrawn
    if (changed and finished) or dropped:
        cause = "other settings" if changed else f"{len(dropped)} subjects that this input lacks"
        require_overwrite(out, f"finished work with {cause}", execution.overwrite)
    if not cache:
        # Under other settings, a synthetic subject is another heart with the same name.
        same = () if changed and settings.get("synthetic") else inputs
        set_aside(out, same, {*columns, *info_columns}, execution.overwrite)
    if finished - kept:
        (out / "subjects.csv").unlink(missing_ok=True)
    if changed or dropped or withdrawn:
        remove_derived(out)
    for hidden in out.glob(".*.work") if dropped or withdrawn else ():
        with locked(hidden, wait=True):
            (hidden / "subjects.csv").unlink(missing_ok=True)  # The caches of version 0.1 have one.
            for subject in dropped | withdrawn:
                Ledger(hidden).forget(subject)
    for subject in recorded - kept:
        if not cache or changed or subject in inputs or subject in withdrawn:
            ledger.forget(subject)
    for partial in (
        *out.glob(".partial-*-subjects.csv"),
        *out.glob(".partial-*-.added.csv"),
        *out.glob(".partial-*.json"),
    ):
        partial.unlink(missing_ok=True)
    return kept


def set_aside(out: Path, subjects: Collection[str], own: Collection[str], overwrite: bool) -> None:
    """Keep all but the `own` columns of these subjects in a hidden file, as subjects.csv may now be deleted."""
    path = next((out / name for name in ("subjects.csv", _ASIDE) if (out / name).exists()), None)
    try:
        cells = None if path is None else read_cells(path, subjects, {"message", *own} - {"subject", "status"})
    except CardioformError as error:
        if not overwrite:
            raise CardioformError(f"{error} Or add --overwrite, which makes that table again.") from error
        cells = None
    if cells is not None and set(cells) > {"subject", "status"}:
        write_table(cells.loc[[name in subjects for name in cells["subject"]]], out / _ASIDE)
    else:
        (out / _ASIDE).unlink(missing_ok=True)


def write_subjects(table: pd.DataFrame, out: Path) -> None:
    """Write subjects.csv, with the columns that were set aside."""
    if (out / _ASIDE).exists():
        added = read_cells(out / _ASIDE, set(table["subject"])).set_index("subject")
        table = table.join(
            added.drop(columns=table.columns, errors="ignore") if len(added) else added[[]], on="subject"
        )
    write_table(table, out / "subjects.csv")
    (out / _ASIDE).unlink(missing_ok=True)
