"""Hashes of content. Stored cohorts and models hold them, so the same content must always give the same one."""

import hashlib
import zipfile
from collections.abc import Iterable
from pathlib import Path


def digest(content: bytes | str) -> str:
    return hashlib.sha256(content.encode() if isinstance(content, str) else content).hexdigest()[:16]


def file_hash(path: Path) -> str:
    """What tells whether a file has changed."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def fingerprint(paths: Iterable[Path]) -> str:
    """One short hash of several input files. An .npz lists its members' checksums, which spares reading it."""
    parts = []
    for path in paths:
        try:
            if path.suffix == ".npz":
                with zipfile.ZipFile(path) as archive:
                    parts.append(repr([(e.filename, e.file_size, e.CRC) for e in archive.infolist()]).encode())
            else:
                parts.append(bytes.fromhex(file_hash(path)))
        except (OSError, zipfile.BadZipFile):
            parts.append(b"unreadable")
    return digest(b"".join(parts))
