"""Finding the DICOM studies in a folder."""

import os
import warnings
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from cardioform.digest import digest
from cardioform.formats.nifti import nifti_stem
from cardioform.formats.source import Source

_SUFFIXES = (".dcm", ".dicom", ".ima")
_STUDY_TAG = 0x0020000D
_DIRECTORY_CLASS = "1.2.840.10008.1.3.10"


@contextmanager
def quiet() -> Iterator[None]:
    """Silence pydicom's remarks on malformed tags, which quote their values."""
    with warnings.catch_warnings(action="ignore"):
        yield


def read_identity(path: Path) -> Any:
    """The tags that name a file's study and patient, read no further than needed."""
    from pydicom.filereader import read_partial
    from pydicom.tag import Tag

    wanted: list[Any] = [Tag(name) for name in ("StudyInstanceUID", "PatientID", "StudyDate")]
    with path.open("rb") as file:
        return read_partial(file, lambda tag, vr, length: int(tag) > _STUDY_TAG, specific_tags=wanted)


def find_dicom(root: Path) -> list[Source]:
    """A source for each study below `root`, named by a hash of its StudyInstanceUID, whatever the files are called.

    A file too damaged to name its study goes to the studies in its folder, which then report it.
    """
    studies: dict[str, list[Path]] = defaultdict(list)
    beside: dict[Path, set[str]] = defaultdict(set)
    damaged = []
    with quiet():
        for path in _files_below(root) if root.is_dir() else [root]:
            uid = None if nifti_stem(path) or not path.is_file() else _study_of(path)
            if uid:
                studies[uid].append(path)
                beside[path.parent].add(uid)
            elif uid is not None:
                damaged.append(path)
    for path in damaged:
        # With no study beside it, a folder of damaged files is a subject of its own, which fails.
        for uid in beside[path.parent] or [path.parent.relative_to(root if root.is_dir() else root.parent).as_posix()]:
            studies[uid].append(path)
    sources = [
        Source(pseudonym(uid), "dicom", {str(number): path for number, path in enumerate(paths)})
        for uid, paths in studies.items()
    ]
    return sorted(sources, key=lambda source: source.subject)


def _files_below(root: Path) -> Iterator[Path]:
    """Through links too, but each folder once, and nothing hidden."""
    seen = set()
    for folder, folders, files in os.walk(root, followlinks=True):
        again = (real := Path(folder).resolve()) in seen
        seen.add(real)
        folders[:] = [] if again else sorted(name for name in folders if name[0] != ".")
        yield from () if again else (Path(folder, name) for name in sorted(files) if name[0] != ".")


def pseudonym(study_uid: str) -> str:
    # The letter keeps a spreadsheet from reading the name as a number.
    return "s" + digest(study_uid)[:14]


def _study_of(path: Path) -> str | None:
    """The StudyInstanceUID; "" for a damaged file; None for a file of another kind."""
    from pydicom.errors import InvalidDicomError

    try:
        header = read_identity(path)
        if header.file_meta.get("MediaStorageSOPClassUID") == _DIRECTORY_CLASS:
            return None
        return str(header.get("StudyInstanceUID") or "")
    except (InvalidDicomError, OSError):
        return "" if path.suffix.lower() in _SUFFIXES else None
    except Exception:  # A damaged header can raise nearly anything.
        return ""
