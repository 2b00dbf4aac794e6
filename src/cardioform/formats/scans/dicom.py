"""DICOM studies: finding them, their key to the patients, and a user's choice of series."""

import os
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from cardioform.digest import digest
from cardioform.errors import CardioformError
from cardioform.formats.scans.reader import Source
from cardioform.formats.scans.volumes import nifti_stem
from cardioform.formats.tables.read import open_table
from cardioform.formats.tables.write import write_table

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


KEY_COLUMNS = ["subject", "patient_id", "study_date", "folder"]


def identities(sources: Sequence[Source]) -> pd.DataFrame:
    """Who each DICOM subject is. This reaches no output but the key."""
    rows = []
    with quiet():
        for source in (source for source in sources if source.layout == "dicom"):
            path = next(iter(source.files.values()))
            try:
                header = read_identity(path)
                said = [str(header.get(name) or "") for name in ("PatientID", "StudyDate")]
            except Exception:  # A folder of damaged files names no one.
                said = ["", ""]
            rows.append([source.subject, *said, str(path.parent.absolute())])
    return pd.DataFrame(rows, columns=KEY_COLUMNS)


def write_key(table: pd.DataFrame, path: Path, out: Path) -> None:
    """Write `identities` to a file outside `out`. The rows that it already has for other subjects stay."""
    if path.resolve().is_relative_to(out.resolve()):
        raise CardioformError("The key names patients, so it may not lie in the output folder. Put --key elsewhere.")
    if path.exists() and path.stat().st_size:
        earlier = open_table(path) if path.is_file() else None
        if earlier is None or earlier.header != KEY_COLUMNS:
            raise CardioformError(f"{path} holds something other than a key. Give --key the name of a new file.")
        # A row that the user has corrected stays corrected.
        table = pd.concat([earlier.read(KEY_COLUMNS).astype(object), table]).drop_duplicates("subject")
    write_table(table, path)
    path.chmod(0o600)


SERIES_COLUMNS = ("series_sa", "series_2ch", "series_4ch")


def with_series(sources: Sequence[Source], path: Path) -> list[Source]:
    """The sources, with the series that a table chooses for them in their `info`. An empty cell chooses nothing."""
    table = open_table(path)
    columns = {found: name for name in SERIES_COLUMNS if (found := table.find(name))}
    if not (table.subject_column and columns):
        raise CardioformError(f"{path.name} needs a subject column and one of {', '.join(SERIES_COLUMNS)}.")
    rows = table.read([table.subject_column, *columns]).drop_duplicates().set_index(table.subject_column)
    rows.index = rows.index.str.lower()
    if rows.index.has_duplicates:
        raise CardioformError(f"{path.name} has two rows for {rows.index[rows.index.duplicated()][0]}. Keep one.")
    chosen = rows.rename(columns=columns).to_dict("index")
    if not any(source.subject in chosen for source in sources):
        raise CardioformError(f"{path.name} names none of the subjects. Use the names in subjects.csv.")
    return [
        replace(
            source, info=source.info | {name: cell for name, cell in chosen.get(source.subject, {}).items() if cell}
        )
        for source in sources
    ]
