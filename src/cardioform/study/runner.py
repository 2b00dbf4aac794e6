"""The one runner of per-subject work: parallelism, atomic files, resuming and failures."""

import hashlib
import json
import logging
import os
import re
import zipfile
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from cardioform.errors import CardioformError
from cardioform.formats.cohort import Cohort, heart_path
from cardioform.formats.manifest import claim, write_manifest
from cardioform.formats.table import write_table
from cardioform.study.attempt import Payload, Result, Task, Work, failure
from cardioform.study.dispatch import dispatch
from cardioform.study.execution import Execution
from cardioform.study.ledger import Ledger
from cardioform.study.lock import locked
from cardioform.study.outputs import remove_derived

__all__ = ["Result", "Task", "fingerprint", "heart_tasks", "map_subjects", "run_stage"]

log = logging.getLogger(__name__)
MOST_SUBJECTS = 1_000_000
_LONGEST_NAME_BYTES = 200
_UNFIT_NAME = re.compile(r"^$|^\.|[/\\\x00-\x1f\ud800-\udfff]")
_FAILURES_TOLD = 20
_ROWS_AT_ONCE = 2000


def fingerprint(paths: Iterable[Path]) -> str:
    """A hash of the files' content. For an .npz it is a hash of the checksums inside, which spares reading it."""
    digest = hashlib.sha256()
    for path in paths:
        try:
            if path.suffix == ".npz":
                with zipfile.ZipFile(path) as archive:
                    digest.update(repr([(e.filename, e.file_size, e.CRC) for e in archive.infolist()]).encode())
            else:
                with path.open("rb") as file:
                    digest.update(hashlib.file_digest(file, "sha256").digest())
        except (OSError, zipfile.BadZipFile):
            digest.update(b"unreadable")
    return digest.hexdigest()[:16]


def heart_tasks(cohort: Cohort) -> list[Task[Path]]:
    """A task for each usable subject, whose payload is the path to give `read_heart`."""
    paths = {subject: heart_path(cohort.folder, subject) for subject in cohort.subjects}
    return [Task(subject, fingerprint([path]), path) for subject, path in paths.items()]


def run_stage(
    work: Work[Payload],
    tasks: Sequence[Task[Payload]],
    out: Path,
    kind: str,
    settings: dict[str, Any],
    execution: Execution,
) -> pd.DataFrame:
    """Do `work(task, folder)` for each subject, and write and return `out/subjects.csv`.

    `work` must be picklable. It writes the subject's files into a private `folder`, laid out as `out` is; they move
    into place only if it returns. Whatever it raises fails that subject alone. `settings` go into `out/<kind>.json`.

    An `out` named `.<name>.work` is a cache: it keeps the subjects that this run lacks, unless they are withdrawn.
    """
    out, cache = out.absolute(), out.match(".*.work")
    tasks = [task for task in tasks if task.subject not in execution.exclude]
    _check_names([task.subject for task in tasks])
    settings, ledger = json.loads(json.dumps(settings)), Ledger(out)
    claim(out, kind)
    with locked(out, wait=cache):
        inputs = {task.subject: task.fingerprint for task in tasks}
        kept = _clear(ledger, claim(out, kind), inputs, settings, execution, cache)
        write_manifest(out, kind, {"settings": settings, "inputs": {} if cache else inputs})
        todo, failures = {task.subject: task for task in tasks if task.subject not in kept}, 0
        execution.progress(f"Making {kind}", len(kept), len(tasks), "")
        with closing(dispatch(work, list(todo.values()), out / ".staging", execution)) as outcomes:
            for done, outcome in enumerate(outcomes, len(kept) + 1):
                if {name.casefold() for name in outcome.record["files"]} & {"subjects.csv", f"{kind}.json"}:
                    outcome = failure(todo[outcome.subject], "Its name is that of the folder's own table. Rename it.")
                ledger.commit(outcome)
                if outcome.record["status"] == "failed" and (failures := failures + 1) <= _FAILURES_TOLD:
                    log.warning("%s failed: %s", outcome.subject, outcome.record["message"])
                execution.progress(f"Making {kind}", done, len(tasks), f"{failures} failed" if failures else "")
        table = _table(tasks, ledger)
        write_table(table, out / "subjects.csv")
    return table


def map_subjects(
    work: Work[Payload],
    tasks: Sequence[Task[Payload]],
    out: Path,
    kind: str,
    settings: dict[str, Any],
    execution: Execution,
) -> pd.DataFrame:
    """`run_stage` for work that gives only values. They are cached in a hidden folder beside `out`, if it can be."""
    cache, execution = out.with_name(f".{out.name}.work"), replace(execution, overwrite=True)
    if os.access(cache if cache.exists() else out.parent, os.W_OK) or not out.parent.exists():
        return run_stage(work, tasks, cache, kind, settings, execution)
    with TemporaryDirectory() as folder:
        return run_stage(work, tasks, Path(folder), kind, settings, execution)


def _check_names(subjects: list[str]) -> None:
    if not subjects:
        raise CardioformError("There are no usable subjects to work on.")
    if len(subjects) > MOST_SUBJECTS:
        raise CardioformError(f"Expected at most {MOST_SUBJECTS:,} subjects, got {len(subjects):,}. Split the input.")
    for subject in subjects:
        if _UNFIT_NAME.search(subject) or len(subject.encode()) > _LONGEST_NAME_BYTES:
            raise CardioformError(f"The subject name {subject!r} cannot name a file. Rename that subject.")
    name, count = Counter(subject.casefold() for subject in subjects).most_common(1)[0]
    if count > 1:
        raise CardioformError(f"{count} inputs have the subject name {name!r}. Give each its own name.")


def _clear(
    ledger: Ledger,
    earlier: dict[str, Any] | None,
    inputs: dict[str, str],
    settings: dict[str, Any],
    execution: Execution,
    cache: bool,
) -> set[str]:
    """Delete what an earlier run left that no longer holds, and return the subjects that need no more work."""
    out, changed = ledger.out, earlier is not None and earlier["settings"] != settings
    recorded, finished, kept = set(ledger.subjects()), set(), set()
    for subject in recorded:
        if (record := ledger.read(subject)) and record["status"] != "failed":
            finished.add(subject)
            if not changed and record["fingerprint"] == inputs.get(subject) and ledger.intact(subject, record):
                kept.add(subject)
    if earlier and not recorded and (out / "subjects.csv").exists():
        finished = set(earlier["inputs"])  # The folder was copied without its hidden files.
    withdrawn = {subject for subject in recorded | finished if subject in execution.exclude}
    dropped = set() if cache else finished - set(inputs) - withdrawn
    if ((changed and finished) or dropped) and not execution.overwrite:
        cause = "other settings" if changed else f"{len(dropped)} subjects that this input lacks"
        raise CardioformError(f"{out} holds finished work with {cause}. Choose another folder, or add --overwrite.")
    if finished - kept:
        (out / "subjects.csv").unlink(missing_ok=True)
    if changed or dropped or withdrawn:
        remove_derived(out)
    for hidden in out.glob(".*.work") if dropped or withdrawn else ():
        with locked(hidden, wait=True):
            (hidden / "subjects.csv").unlink(missing_ok=True)
            for subject in dropped | withdrawn:
                Ledger(hidden).forget(subject)
    for subject in recorded - kept:
        if not cache or changed or subject in inputs or subject in withdrawn:
            ledger.forget(subject)
    for partial in (*out.glob(".partial-*-subjects.csv"), *out.glob(".partial-*.json")):
        partial.unlink(missing_ok=True)
    return kept


def _table(tasks: Sequence[Task[Payload]], ledger: Ledger) -> pd.DataFrame:
    def row(subject: str) -> dict[str, Any]:
        if (record := ledger.read(subject)) is None:
            raise CardioformError(f"The record of {subject} was deleted during the run. Run the command again.")
        return {"subject": subject, "status": record["status"], "message": record["message"]} | record["values"]

    starts = range(0, len(tasks), _ROWS_AT_ONCE)
    parts = (pd.DataFrame([row(task.subject) for task in tasks[start : start + _ROWS_AT_ONCE]]) for start in starts)
    table, info = pd.concat(parts, ignore_index=True), pd.DataFrame([task.info for task in tasks])
    return table.join(info.drop(columns=table.columns, errors="ignore"))
