"""One try at one subject, which gives a record whatever goes wrong with it."""

import dataclasses
import json
import logging
import tempfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cardioform.errors import CardioformError, full_disk
from cardioform.study.redaction import without_paths
from cardioform.study.tasks import Task, Work

log = logging.getLogger(__name__)
Record = dict[str, Any]
"""`fingerprint`, `status`, `message`, `values`, and `files`, which gives each file's size and checksum."""

_LONGEST_MESSAGE = 1000


@dataclass(frozen=True)
class Outcome:
    subject: str
    record: Record
    folder: Path | None = None
    """Where its files wait to be moved into place."""


def attempt(work: Work, task: Task, staging: Path) -> Outcome:
    """Do the work in a new folder under `staging`. Only a full disk raises, since it is no fault of the subject's."""
    folder = Path(tempfile.mkdtemp(dir=staging))
    try:
        result = work(task, folder)
        values = json.loads(json.dumps(result.values, default=lambda scalar: scalar.item()))
    except Exception as error:
        if full := full_disk(error):
            raise full from None
        log.debug("%s failed", task.subject, exc_info=True)
        message = str(error) if isinstance(error, CardioformError) else f"{type(error).__name__}: {error}"
        return dataclasses.replace(failure(task, message), folder=folder)
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    record = {
        "fingerprint": task.fingerprint,
        "status": "warning" if result.warnings else "ok",
        "message": without_paths(" ".join(result.warnings), task),
        "values": values,
        "files": {path.relative_to(folder).as_posix(): [path.stat().st_size, checksum(path)] for path in files},
    }
    return Outcome(task.subject, record, folder)


def failure(task: Task, message: str) -> Outcome:
    message = without_paths(message, task)[:_LONGEST_MESSAGE]
    record = {"fingerprint": task.fingerprint, "status": "failed", "message": message, "values": {}, "files": {}}
    return Outcome(task.subject, record)


def checksum(path: Path) -> int:
    total = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            total = zlib.crc32(block, total)
    return total
