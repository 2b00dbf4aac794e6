"""DICOM studies: finding them, their key to the patients, and a user's choice of series."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from cardioform.anatomy.cine import Cine
from cardioform.anatomy.slices import SEGMENTED_VIEWS, SHORT_AXIS, Scan
from cardioform.digest import digest
from cardioform.errors import CardioformError
from cardioform.formats.archives import member_of
from cardioform.formats.scans.dicom_body import read_body_tags
from cardioform.formats.scans.dicom_cines import cines_of, read_study
from cardioform.formats.scans.dicom_frames import quiet, read_dataset
from cardioform.formats.scans.dicom_seg import segmented_volumes
from cardioform.formats.scans.mask_frames import MaskSet
from cardioform.formats.scans.masks import scan_of
from cardioform.formats.scans.reader import Images, Reader, ReadOptions, SubjectFiles, numbered
from cardioform.formats.scans.volumes import volume_stem
from cardioform.formats.tables.key import KEY_COLUMNS
from cardioform.formats.tables.read import open_table
from cardioform.segmentation.stacks import assemble, latest_at_each_place, parallel_sets

_SUFFIXES = (".dcm", ".dicom", ".ima")
_BIOBANK = re.compile(r"(\d{7})_2020[89]_(\d_\d+)(?:\.zip)?", re.IGNORECASE)
_NO_NAMES = {"anon", "anonymous", "anonymized", "anonymised", "case", "patient", "subject", "unknown", "volunteer"}
_STUDY_TAG = 0x0020000D  # StudyInstanceUID
_DIRECTORY_CLASS = "1.2.840.10008.1.3.10"
SERIES_COLUMNS = ("series_sa", "series_2ch", "series_4ch")


def read_identity(path: Path) -> Any:
    """The tags that name a file's study and patient, read no further than needed."""
    from pydicom.tag import Tag

    wanted = [Tag(name) for name in ("SOPClassUID", "StudyInstanceUID", "PatientID", "PatientName", "StudyDate")]
    return read_dataset(path, stop_when=lambda tag, vr, length: int(tag) > _STUDY_TAG, specific_tags=wanted)


@dataclass(frozen=True)
class DicomReader(Reader):
    """A subject is a study, named by a hash of its StudyInstanceUID, whatever its files are called.

    UK Biobank's archives and folders name the participant and the visit, and one visit's series lie in two of them.
    """

    spans_folders = True
    with_masks: bool = True
    """Whether a DICOM-SEG goes before the images."""

    def find(self, folder: Path, names: Sequence[str]) -> list[SubjectFiles]:
        """A file too damaged to name its study goes to the studies in its folder, which then report it."""
        visit = biobank_subject(folder)
        studies: dict[str, list[Path]] = defaultdict(list)
        with quiet():
            for path in (folder / name for name in names if not volume_stem(Path(name))):
                if visit and (path.suffix.lower() in _SUFFIXES or _study_of(path) is not None):
                    studies[visit].append(path)
                elif not visit and (uid := _study_of(path)) is not None:
                    studies[uid and pseudonym(uid)].append(path)
        if damaged := studies.pop("", []):
            # With no study beside it, a folder of damaged files is a subject of its own, which fails.
            studies = studies or {pseudonym("/".join(folder.parts[-2:])): []}
        return [
            SubjectFiles(subject, self, numbered(paths + damaged), study=(paths + damaged)[0])
            for subject, paths in studies.items()
        ]

    def read(self, source: SubjectFiles, options: ReadOptions) -> Scan | Images:
        study = read_study(source.files.values())
        if study.segmentations and self.with_masks:
            volumes = {role: partial(replace, volume) for role, volume in segmented_volumes(study).items()}
            scan = scan_of(MaskSet(volumes, options), source)
            return replace(scan, unused=(*scan.unused, ("the images", "The study's own DICOM-SEG was used.")))
        planes, incomplete, warnings, unused = cines_of(study)
        cells = {view: source.info.get(f"series_{view}") for view in (SHORT_AXIS, *SEGMENTED_VIEWS)}
        chosen = {view: _chosen(planes, cell) for view, cell in cells.items() if cell}
        stack = None
        if (short := chosen.pop(SHORT_AXIS, None)) is not None:
            if len(parallel_sets([replace(plane, protocol="") for plane in short])) != 1:
                raise CardioformError("The series chosen for the short axis are not one stack of parallel slices.")
            stack = assemble(latest_at_each_place(short))
        if any(len(found) > 1 for found in chosen.values()):
            raise CardioformError("A long-axis view is one slice. Choose one series, or one slice of it such as 14p2.")
        named = {view: next(iter(found), None) for view, found in chosen.items()}
        return Images(stack, planes, named, {}, warnings, incomplete, unused)

    def images(self, source: SubjectFiles) -> SubjectFiles:
        return replace(source, reader=DicomReader(with_masks=False))


def with_body(source: SubjectFiles) -> SubjectFiles:
    """With what its DICOM study, if it has one, says of the patient's body and heart rate."""
    if source.study is None:
        return source
    paths = list(source.files.values()) if isinstance(source.reader, DicomReader) else [source.study]
    return replace(source, info=read_body_tags(paths) | source.info)


def _chosen(planes: Sequence[Cine], cell: str) -> list[Cine]:
    """The planes that a cell of the series table names. A series' number stands for all its slices."""
    found: list[Cine] = []
    for name in re.findall(r"[^\s,;]+", re.sub(r"\.0\b", "", cell.lower().replace("none", ""))):
        if not (matches := [plane for plane in planes if name in (plane.names[0], plane.names[0].partition("p")[0])]):
            listed = " ".join(plane.names[0] for plane in planes)
            raise CardioformError(f"The study has no cine series {name}. Its cines are {listed}.")
        found += matches
    return [plane for plane in planes if plane in found]


def biobank_subject(path: Path) -> str | None:
    """The scan that a path in or below one of UK Biobank's archives or folders belongs to."""
    match = next(filter(None, map(_BIOBANK.fullmatch, reversed(path.parts))), None)
    return match and f"{match[1]}_20209_{match[2]}"


def pseudonym(study_uid: str) -> str:
    # The letter keeps a spreadsheet from reading the name as a number.
    return "s" + digest(study_uid)[:14]


def _study_of(path: Path) -> str | None:
    """The StudyInstanceUID; "" for a damaged file; None for a file of another kind."""
    from pydicom.errors import InvalidDicomError

    if not (path.is_file() or member_of(path)):
        return None
    try:
        header = read_identity(path)
        if header.file_meta.get("MediaStorageSOPClassUID") == _DIRECTORY_CLASS:
            return None
        if not (header.get("SOPClassUID") or header.preamble or path.suffix.lower() in _SUFFIXES):
            return None  # Another kind of file, which only begins as one with no preamble does.
        return str(header.get("StudyInstanceUID") or "")
    except (InvalidDicomError, OSError):
        return "" if path.suffix.lower() in _SUFFIXES else None
    except Exception:  # A damaged header can raise nearly anything.
        return ""


def identities(sources: Sequence[SubjectFiles]) -> pd.DataFrame:
    """Who each DICOM subject is. This reaches no output but the key."""
    rows = []
    with quiet():
        for source, path in ((source, source.study) for source in sources if source.study):
            try:
                header = read_identity(path)
                tags = [str(header.get(name) or "") for name in ("PatientID", "StudyDate")]
            except Exception:  # A folder of damaged files names no one.
                tags = ["", ""]
            rows.append([source.subject, *tags, str(path.parent.absolute())])
    return pd.DataFrame(rows, columns=KEY_COLUMNS)


def with_series(sources: Sequence[SubjectFiles], path: Path) -> list[SubjectFiles]:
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


def patient_words(path: Path) -> set[str]:
    """The parts of the name of a file's patient, by which a folder that is named after them can be known."""
    with quiet(), suppress(Exception):  # A damaged file names no one.
        return {
            part
            for part in re.split(r"[\W_]+", str(read_identity(path).get("PatientName") or "").casefold())
            if part.isalpha() and len(part) > 2 and part not in _NO_NAMES
        }
    return set()
