"""What a rerun keeps of an earlier run, and what it deletes."""

import logging
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import pandas as pd

from cardioform.errors import CardioformError
from cardioform.formats.folders.stage import SAME_SCAN, subject_files
from cardioform.runner.corrections import NO_INPUT, added_files, hold, is_corrected, unchecked_record
from cardioform.runner.edits import Edits, collect_edits, last_seen
from cardioform.runner.ledger import Ledger
from cardioform.runner.outputs import locked, remove_derived, require_overwrite
from cardioform.runner.tasks import Record, Task, paths_in

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Run:
    """What is asked of a folder, and the manifest of what was `earlier` done there."""

    ledger: Ledger
    kind: str
    settings: dict[str, Any]
    release: str
    tasks: Mapping[str, Task]
    earlier: dict[str, Any]
    overwrite: bool
    cache: bool
    subset: bool = False
    """Whether the tasks are only some of those whom the folder is for."""
    rejected: Collection[str] = ()

    @property
    def other_settings(self) -> bool:
        return self.earlier["settings"] != self.settings

    @property
    def other_release(self) -> bool:
        return self.earlier.get("package_version") != self.release

    def fingerprint(self, subject: str) -> str | None:
        return self.tasks[subject].fingerprint if subject in self.tasks else None

    def repeats(self, subject: str, fingerprint: str) -> bool:
        """Whether the subject would now be made just as it was."""
        return not (self.other_settings or self.other_release) and fingerprint == self.fingerprint(subject)


@dataclass
class Finished:
    """The subjects that an earlier run finished."""

    all: set[str] = field(default_factory=set)
    current: set[str] = field(default_factory=set)
    """Those that need no more work."""
    held: dict[str, Record] = field(default_factory=dict)
    """Those whose files were corrected, and their new records."""
    lacking: set[str] = field(default_factory=set)
    """Those whose input has gone."""
    others: dict[str, Record] = field(default_factory=dict)
    """Those outside a subset, and their records."""


def clear_outdated(run: Run) -> Finished:
    """Delete what an earlier run left that no longer holds, but for what a person made of it."""
    ledger, out = run.ledger, run.ledger.out
    finished = _finished(run)
    if run.other_settings and finished.others:
        raise CardioformError(
            f"{out} holds {len(finished.others)} other subjects, with other settings. "
            "Choose another --out, or leave out --where."
        )
    causes = ["other settings"] if run.other_settings and finished.all else []
    causes += [f"{len(finished.lacking)} subjects that this input lacks"] if finished.lacking else []
    if causes:
        require_overwrite(out, f"finished work with {', and '.join(causes)}", run.overwrite)
    if not run.cache:
        take_edits(run)
    if run.other_settings and run.settings.get("synthetic") and run.kind == "cohort":
        Edits().write(out)  # Each subject is now another heart with the same name.
    if again := finished.all - finished.current - set(finished.held):
        (out / "subjects.csv").unlink(missing_ok=True)
        if run.other_release and not run.cache:
            log.info("Another release made %d subjects. Those in the input are done again.", len(again))
    if run.other_settings or finished.lacking:
        remove_derived(out)
    for hidden in out.glob(".*.work") if finished.lacking else ():
        with locked(hidden, wait=True):
            (hidden / "subjects.csv").unlink(missing_ok=True)  # The caches of version 0.1 have one.
            for subject in finished.lacking:
                Ledger(hidden).forget(subject)
    for subject in set(ledger.subjects()) - finished.current - {*finished.held, *finished.others}:
        if not run.cache or run.other_settings or subject in run.tasks:
            ledger.forget(subject)
    for subject, record in finished.held.items():
        ledger.write(subject, record)
    for pattern in (".partial-*-subjects.csv", ".partial-*-.added.csv", ".partial-*.json", ".records/.partial-*"):
        for leftover in out.glob(pattern):
            leftover.unlink(missing_ok=True)
    return finished


def _finished(run: Run) -> Finished:
    ledger, finished = run.ledger, Finished()
    recorded = set(ledger.subjects())
    if not recorded and (ledger.out / "subjects.csv").exists():  # The folder was copied without its hidden files.
        finished.all = set(run.earlier["inputs"])
        finished.lacking = set() if run.cache else finished.all - {*run.tasks, *run.rejected}
    rows = None
    for subject in recorded | ({*run.tasks, *run.earlier["inputs"]} if run.kind == "segmentation" else set()):
        record = ledger.read(subject)
        added = added_files(ledger, subject, record, run.kind)
        if record is None:
            if not added:
                continue
            rows = last_seen(ledger.out, run.earlier["inputs"]) if rows is None else rows
            made_from = run.earlier["inputs"].get(subject, run.fingerprint(subject))
            record = unchecked_record(ledger, added, made_from, rows.get(subject, {}))
        if run.subset and subject not in run.tasks and subject not in run.rejected:
            finished.others[subject] = {"release": None} | record
            continue
        if record["status"] != "failed":
            finished.all.add(subject)
            if not run.cache and _lacks_input(run, subject, record):
                finished.lacking.add(subject)
        if not added and _is_current(run, subject, record):
            finished.current.add(subject)
        elif is_corrected(ledger, subject, record, run.kind):
            finished.held[subject] = hold(record, run.earlier, run.fingerprint(subject), run.settings)
    return finished


def _is_current(run: Run, subject: str, record: Record) -> bool:
    return (
        record["status"] != "failed"
        and "outdated" not in record
        and record.get("release") == run.release
        and run.repeats(subject, record["fingerprint"])
        and run.ledger.intact(subject, record)
    )


def _lacks_input(run: Run, subject: str, record: Record) -> bool:
    if subject not in run.tasks:
        # One that is kept for its corrections is asked about once.
        return subject not in run.rejected and record.get("outdated") != NO_INPUT
    # An upgrade may be run long after, from a manifest whose files have gone.
    return run.other_release and not all(path.exists() for path in paths_in(run.tasks[subject].payload))


def take_edits(run: Run) -> None:
    collect_edits(run.ledger.out, run.earlier["inputs"], partial(_as_made, run), run.overwrite)
    if (edits := Edits.read(run.ledger.out)).unsure:  # A stopped run may be followed by a different one.
        inputs = run.earlier["inputs"]
        edits.unsure = {s: same and run.repeats(s, inputs.get(s, "")) for s, same in edits.unsure.items()}
        edits.write(run.ledger.out)


def _as_made(run: Run, table: pd.DataFrame, edits: Edits) -> pd.DataFrame:
    """The text that we wrote into `table`, for a folder of release 0.2.0 or one without its hidden files."""
    ledger, inputs = run.ledger, run.earlier["inputs"]
    rows: dict[str, dict[str, str]] = {}
    found = table.to_dict("index")
    records = {subject: record for subject in inputs if (record := ledger.read(subject))}
    files = {} if len(records) == len(inputs) else subject_files(ledger.out, run.kind, inputs)
    for subject, fingerprint in inputs.items():
        row, record = found.get(subject), records.get(subject)
        if row is None:
            if not records or (record and _was_listed(ledger, subject, len(records) < len(inputs))):
                rows[subject] = {}
            continue
        info = run.tasks[subject].info if subject in run.tasks else {}
        made = {name: value if row[name] else "" for name, value in info.items() if name in row}
        if record:
            made |= record["values"] | {"status": record["status"], "message": record["message"]}
            if row["status"] == "warning" and SAME_SCAN in row.get("message", ""):
                made |= {"status": "warning", "message": row["message"]}
        elif row["status"] == "failed" and subject not in files:
            made |= {"status": "failed", "message": row.get("message", "")}
        else:
            made |= {"status": "ok" if row["status"] == "failed" else row["status"], "message": ""}
            edits.unsure[subject] = run.repeats(subject, fingerprint)
        rows[subject] = {name: "" if pd.isna(value) else str(value) for name, value in made.items()}
    return pd.DataFrame(list(rows.values()), list(rows), dtype=object).fillna("")


def _was_listed(ledger: Ledger, subject: str, stopped: bool) -> bool:
    """A run that was `stopped` may have finished subjects that the table never had."""
    table = ledger.out / "subjects.csv"
    return table.exists() and not (stopped and ledger.path(subject).stat().st_mtime >= table.stat().st_mtime)
