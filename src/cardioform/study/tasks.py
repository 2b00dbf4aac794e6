"""What a stage is asked of one subject, and what it answers."""

import hashlib
import zipfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, TypeVar

from cardioform.formats.cohort import Cohort, heart_path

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
    """The subject's columns in subjects.csv: numbers and strings."""
    warnings: Sequence[str] = ()


Work = Callable[[Task[Payload], Path], Result]


def fingerprint(paths: Iterable[Path]) -> str:
    """A hash of the files' content. For an .npz it is a hash of the checksums inside, which spares reading it."""
    total = hashlib.sha256()
    for path in paths:
        try:
            if path.suffix == ".npz":
                with zipfile.ZipFile(path) as archive:
                    total.update(repr([(e.filename, e.file_size, e.CRC) for e in archive.infolist()]).encode())
            else:
                with path.open("rb") as file:
                    total.update(hashlib.file_digest(file, "sha256").digest())
        except (OSError, zipfile.BadZipFile):
            total.update(b"unreadable")
    return total.hexdigest()[:16]


def heart_tasks(cohort: Cohort) -> list[Task[Path]]:
    """A task for each usable subject, whose payload is the path to give `read_heart`."""
    paths = {subject: heart_path(cohort.folder, subject) for subject in cohort.subjects}
    return [Task(subject, fingerprint([path]), path) for subject, path in paths.items()]
