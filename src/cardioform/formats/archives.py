"""Files inside ZIP archives, under paths such as `study.zip/series1/image.dcm`."""

import io
import zipfile
from collections import defaultdict
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import BinaryIO

_LARGEST_BYTES = 2**30


def is_archive(path: Path) -> bool:
    return path.suffix.lower() == ".zip" and path.is_file()


def archive_folders(archive: Path) -> dict[Path, list[str]]:
    """The names of the files in each folder of an archive, without hidden ones."""
    folders = defaultdict(list)
    for name, member in sorted(_opened(archive, archive.stat().st_mtime_ns)[1].items()):
        if not (member.is_dir() or any(part.startswith((".", "__MACOSX")) for part in name.parts)):
            folders[archive / name.parent].append(name.name)
    return folders


def member_of(path: Path) -> tuple[zipfile.ZipFile, zipfile.ZipInfo] | None:
    """The archive that holds a file, and its entry there, or None for an ordinary file."""
    if ".zip" not in str(path).lower() or not (archive := next(filter(is_archive, path.parents), None)):
        return None
    opened, members = _opened(archive, archive.stat().st_mtime_ns)
    return opened, members[PurePosixPath(path.relative_to(archive).as_posix())]


def open_file(path: Path) -> BinaryIO:
    if not (member := member_of(path)):
        return path.open("rb")
    archive, entry = member
    if entry.flag_bits & 1:
        raise PermissionError("It is encrypted.")
    if entry.file_size > _LARGEST_BYTES:
        raise OSError(f"It unpacks to over {_LARGEST_BYTES} bytes.")
    return io.BytesIO(archive.read(entry))


@lru_cache(maxsize=2)
def _opened(archive: Path, changed: int) -> tuple[zipfile.ZipFile, dict[PurePosixPath, zipfile.ZipInfo]]:
    opened = zipfile.ZipFile(archive)
    return opened, {
        PurePosixPath(member.filename.replace("\\", "/").lstrip("/")): member for member in opened.infolist()
    }
