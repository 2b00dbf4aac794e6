"""An output folder's record of each subject, which is what lets a rerun skip it."""

import json
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from cardioform.study.attempt import Outcome, Record, checksum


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
                if found.st_size != size or (found.st_mtime_ns > recorded and checksum(self.out / name) != made):
                    return False
        except (OSError, TypeError):
            return False
        return True

    def commit(self, outcome: Outcome) -> None:
        """Move a subject's files into place. The record goes first, so that no file is ever there without one."""
        self._path(outcome.subject).parent.mkdir(exist_ok=True)
        self._path(outcome.subject).write_text(json.dumps(outcome.record))
        if outcome.folder:
            for name in outcome.record["files"]:
                (self.out / name).parent.mkdir(parents=True, exist_ok=True)
                (outcome.folder / name).replace(self.out / name)
            shutil.rmtree(outcome.folder, ignore_errors=True)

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
