"""The record of each finished subject, and the files that it accounts for."""

import json
import shutil
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from cardioform.digest import file_hash
from cardioform.formats.atomic import write_json
from cardioform.runner.tasks import Attempt, Record


@dataclass(frozen=True)
class Ledger:
    out: Path

    @property
    def folder(self) -> Path:
        return self.out / ".records"

    def path(self, subject: str) -> Path:
        return self.folder / f"{subject}.json"

    def subjects(self) -> Iterator[str]:
        return (path.stem for path in self.folder.glob("[!.]*.json"))

    def read(self, subject: str) -> Record | None:
        """The record, or None if there is none or it was cut short."""
        try:
            return json.loads(self.path(subject).read_bytes())
        except (FileNotFoundError, ValueError):
            return None

    def write(self, subject: str, record: Record) -> None:
        """Store the record of files that are already in place."""
        write_json(self.path(subject), record)

    def intact(self, subject: str, record: Record) -> bool:
        """Whether the files seem to be as they were made. Only those touched since are read."""
        recorded = self.path(subject).stat().st_mtime_ns if record["files"] else 0
        try:
            for name, (size, made) in record["files"].items():
                found = (self.out / name).stat()
                if found.st_size != size or (found.st_mtime_ns > recorded and not _matches(self.out / name, made)):
                    return False
        except (OSError, TypeError):
            return False
        return True

    def changed(self, record: Record) -> list[Path]:
        """The files that are there, and are not as they were made. All are read."""
        made = {self.out / name: checksum for name, (_, checksum) in record["files"].items()}
        return [path for path in made if path.is_file() and not _matches(path, made[path])]

    def commit(self, attempt: Attempt) -> None:
        """Move a subject's files into place. The record goes first, so that no file is ever there without one."""
        self.folder.mkdir(exist_ok=True)
        self.path(attempt.subject).write_text(json.dumps(attempt.record))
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
        self.path(subject).unlink(missing_ok=True)


def _matches(path: Path, checksum: str | int | None) -> bool:
    """Releases up to 0.2.0 stored a CRC32. None, for a file of unknown origin, matches nothing."""
    return checksum == (zlib.crc32(path.read_bytes()) if isinstance(checksum, int) else file_hash(path))
