"""The one runner of per-subject work: parallelism, atomic files, resuming and failures."""

import hashlib
import json
import logging
import shutil
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Generic, TypeVar

import joblib
import pandas as pd

from cardioform.errors import CardioformError
from cardioform.formats.atomic import write_json
from cardioform.formats.cohort import Cohort, heart_path
from cardioform.formats.manifest import claim, write_manifest
from cardioform.formats.table import write_table
from cardioform.study.execution import Execution
from cardioform.study.lock import locked

log = logging.getLogger(__name__)
Payload = TypeVar("Payload")


@dataclass(frozen=True)
class Task(Generic[Payload]):
    subject: str
    fingerprint: str
    """Changes when the subject's input does."""
    payload: Payload
    info: dict[str, Any] = field(default_factory=dict)
    """What the input said of the subject. It ends the subject's row, even a failed one."""


@dataclass(frozen=True)
class Result:
    values: dict[str, Any]
    """The subject's columns in subjects.csv: plain floats, integers and strings."""
    warnings: Sequence[str] = ()


def fingerprint(paths: Iterable[Path]) -> str:
    """A hash of the files' content."""
    digest = hashlib.sha256()
    for path in paths:
        try:
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        except OSError:
            digest.update(b"unreadable")
    return digest.hexdigest()[:16]


def heart_tasks(cohort: Cohort) -> list[Task[Path]]:
    """A task for each usable subject, whose payload is the path to give `read_heart`."""
    paths = {subject: heart_path(cohort.folder, subject) for subject in cohort.subjects}
    return [Task(subject, fingerprint([path]), path) for subject, path in paths.items()]


def run_stage(
    work: Callable[[Task[Payload], Path], Result],
    tasks: Sequence[Task[Payload]],
    out: Path,
    kind: str,
    settings: dict[str, Any],
    execution: Execution,
) -> pd.DataFrame:
    """Do `work(task, folder)` for each subject, and write and return `out/subjects.csv`.

    `work` must be picklable. It writes the subject's files into a private `folder`, laid out as `out` is; they move
    into place only if it returns. Whatever it raises fails that subject alone. `settings` go into `out/<kind>.json`.
    """
    out = out.absolute()
    tasks = [task for task in tasks if task.subject not in execution.exclude]
    _check_names([task.subject for task in tasks])
    settings = json.loads(json.dumps(settings))
    earlier = claim(out, kind)
    with locked(out):
        records = {path.stem: json.loads(path.read_bytes()) for path in (out / ".records").glob("[!.]*.json")}
        inputs = {task.subject: task.fingerprint for task in tasks}
        changed = earlier is not None and earlier["settings"] != settings
        finished = {subject for subject, record in records.items() if record["status"] != "failed"}
        dropped = finished - set(inputs) - execution.exclude
        if ((changed and finished) or dropped) and not execution.overwrite:
            cause = "other settings" if changed else f"{len(dropped)} subjects that this input lacks"
            raise CardioformError(f"{out} holds finished work with {cause}. Choose another folder, or add --overwrite.")
        stale = [s for s, record in records.items() if changed or not _current(record, inputs.get(s), out)]
        if stale:
            (out / "subjects.csv").unlink(missing_ok=True)
        for subject in stale:
            for name in records.pop(subject)["files"]:
                (out / name).unlink(missing_ok=True)
            (out / ".records" / f"{subject}.json").unlink()
        write_manifest(out, kind, {"settings": settings, "inputs": inputs})

        label = f"Making {kind}"
        execution.progress(label, len(records), len(tasks), "")
        for subject, record in _map(work, [task for task in tasks if task.subject not in records], out, execution):
            records[subject] = record
            if record["status"] == "failed":
                log.warning("%s failed: %s", subject, record["message"])
            execution.progress(label, len(records), len(tasks), "")
        shutil.rmtree(out / ".staging", ignore_errors=True)
        table = _table(tasks, records)
        write_table(table, out / "subjects.csv")
    return table


def map_subjects(
    work: Callable[[Task[Payload], Path], Result],
    tasks: Sequence[Task[Payload]],
    out: Path,
    kind: str,
    settings: dict[str, Any],
    execution: Execution,
) -> pd.DataFrame:
    """`run_stage` for work that gives only values, which the caller goes on to write to the file `out`.

    They are kept in a hidden folder beside it, so that a rerun does only the subjects that are new or changed.
    """
    kept = out.with_name(f".{out.name}.work")
    return run_stage(work, tasks, kept, kind, settings, replace(execution, overwrite=True))


def _check_names(subjects: list[str]) -> None:
    if not subjects:
        raise CardioformError("There are no usable subjects to work on.")
    for subject in subjects:
        if not subject or subject.startswith(".") or set(subject) & set("/\\\0"):
            raise CardioformError(f"The subject name {subject!r} cannot name a file. Rename that subject.")
    name, count = Counter(subject.casefold() for subject in subjects).most_common(1)[0]
    if count > 1:
        raise CardioformError(f"{count} inputs have the subject name {name!r}. Give each its own name.")


def _current(record: dict[str, Any], wanted: str | None, out: Path) -> bool:
    whole = all(
        (out / name).is_file() and (out / name).stat().st_size == size for name, size in record["files"].items()
    )
    return record["status"] != "failed" and record["fingerprint"] == wanted and whole


def _map(
    work: Callable[[Task[Payload], Path], Result], tasks: Sequence[Task[Payload]], out: Path, execution: Execution
) -> Iterator[tuple[str, dict[str, Any]]]:
    jobs = max(1, min(execution.jobs or joblib.cpu_count(), len(tasks)))
    parallel = joblib.Parallel(jobs, return_as="generator_unordered")
    return parallel(joblib.delayed(_attempt)(work, task, out) for task in tasks)


def _attempt(
    work: Callable[[Task[Payload], Path], Result], task: Task[Payload], out: Path
) -> tuple[str, dict[str, Any]]:
    (out / ".staging").mkdir(exist_ok=True)
    record: dict[str, Any] = {"fingerprint": task.fingerprint, "values": {}, "files": {}}
    with tempfile.TemporaryDirectory(dir=out / ".staging") as name:
        folder = Path(name)
        try:
            result = work(task, folder)
        except Exception as error:
            log.debug("%s failed", task.subject, exc_info=True)
            known = isinstance(error, CardioformError)
            record |= {"status": "failed", "message": str(error) if known else f"{type(error).__name__}: {error}"}
        else:
            record |= {"status": "warning" if result.warnings else "ok", "message": " ".join(result.warnings)}
            record["values"] = result.values
            for path in [path for path in folder.rglob("*") if path.is_file()]:
                target = out / path.relative_to(folder)
                record["files"][path.relative_to(folder).as_posix()] = path.stat().st_size
                target.parent.mkdir(parents=True, exist_ok=True)
                path.replace(target)
    write_json(out / ".records" / f"{task.subject}.json", record)
    return task.subject, record


def _table(tasks: Sequence[Task[Payload]], records: dict[str, dict[str, Any]]) -> pd.DataFrame:
    rows = [(task.subject, records[task.subject]) for task in tasks]
    table = pd.DataFrame(
        [{"subject": s, "status": r["status"], "message": r["message"]} | r["values"] for s, r in rows]
    )
    info = pd.DataFrame([task.info for task in tasks])
    return table.join(info.drop(columns=table.columns, errors="ignore"))
