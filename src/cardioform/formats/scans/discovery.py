"""Finding the subjects in a file, a tree of folders or a manifest, and accounting for every other file."""

import os
import re
from collections import defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path
from zipfile import BadZipFile

import pandas as pd

from cardioform.errors import CardioformError
from cardioform.formats.archives import archive_folders, is_archive
from cardioform.formats.folders.stage import Stage
from cardioform.formats.scans.clouds import CloudReader
from cardioform.formats.scans.dicom import DicomReader, biobank_subject, patient_words, with_body
from cardioform.formats.scans.guidepoints import GuidePointReader
from cardioform.formats.scans.layouts import NO_LAYOUT, VolumeReader, as_masks, has_masks, holds_masks
from cardioform.formats.scans.manifest import is_manifest, read_input_manifest
from cardioform.formats.scans.reader import Reader, SubjectFiles, Unusable, numbered, unusable
from cardioform.formats.scans.volumes import volume_stem

READERS: tuple[Reader, ...] = (
    VolumeReader(),
    GuidePointReader(),
    CloudReader(),
    DicomReader(),
)
"""Where one subject has files of several formats, the earlier format's are used."""
_OUTPUTS = {"cohort.json", "meshes.json", "simulation.json", "model.json"}
_SIDECARS = {"info.cfg", "segmentation.json", "subjects.csv", "unused.csv"}
_ARCHIVES = (".tar", ".tgz", ".gz", ".xz", ".bz2", ".7z", ".rar", ".zip")


@dataclass(eq=False)
class Survey:
    images_only: bool = False
    sources: list[SubjectFiles] = field(default_factory=list)
    unused: dict[Path, str] = field(default_factory=dict)
    """Each file or folder that gave no subject anything, and why."""

    def set_aside(self, source: SubjectFiles, reason: str) -> None:
        self.unused |= dict.fromkeys(source.files.values(), reason)


def find_sources(root: Path) -> list[SubjectFiles]:
    """Every subject, in order of name."""
    return survey(root).sources


def survey(root: Path, images_only: bool = False) -> Survey:
    root = Path(os.path.abspath(root))  # noqa: PTH100 (`resolve` would name a linked subject after its target)
    if not root.exists():
        raise CardioformError(f"{root} does not exist.")
    if is_manifest(root):
        return Survey(images_only, read_input_manifest(root, READERS, lambda path: survey(path, images_only).sources))
    found = Survey(images_only)
    if root.is_dir():
        sources = _walk(root, found, set())
    else:
        sources = [_alone(source) for source in _in_folder(root.parent, [root.name], found)]
    sources = _with_unnamed(_paired([with_body(source) for source in _joined(sources)]), found)
    used = {path for source in sources for path in source.files.values()}
    found.unused = {path: reason for path, reason in found.unused.items() if path not in used}
    found.sources = sorted(_as_segmented(sources, root, found), key=lambda source: source.subject)
    if not found.sources:
        causes = "".join(f" {path.name}: {reason}" for path, reason in list(found.unused.items())[:3])
        raise CardioformError(
            f"{root} holds no images, masks, guide points, surfaces or clouds that Cardioform knows. "
            f"For another layout, give a manifest CSV.{causes}"
        )
    return found


def _alone(source: SubjectFiles) -> SubjectFiles:
    """A single mask or image is the whole subject, whatever phase its name gives."""
    return replace(source, files={re.sub(r"sa_(E[DS]|\d+)$", "sa", role): path for role, path in source.files.items()})


def _in_folder(folder: Path, names: list[str], found: Survey) -> list[SubjectFiles]:
    """Each reader is offered the files that those before it left."""
    sources: list[SubjectFiles] = []
    for reader in READERS:
        own = reader.find(folder, names)
        taken = {path.name for source in own for path in source.files.values()}
        sources, names = sources + own, [name for name in names if name not in taken]
    for path in (folder / name for name in names if name.lower() not in _SIDECARS):
        if is_archive(path):
            sources += _in_archive(path, found)
        else:
            reasons = (reader.why_unused(path) for reader in READERS)
            packed = path.suffix.lower() in _ARCHIVES
            usual = "Only ZIP archives are read. Unpack it." if packed else "It is no scan, mask or surface."
            found.unused[path] = next(filter(None, reasons), usual)
    return sources


def _in_archive(archive: Path, found: Survey) -> list[SubjectFiles]:
    try:
        folders = archive_folders(archive)
    except (OSError, BadZipFile):
        found.unused[archive] = cause = "The archive is cut short or corrupt. Copy it again."
        return [unusable(subject, cause, [archive])] if (subject := biobank_subject(archive)) else []
    for folder, names in folders.items():
        found.unused |= dict.fromkeys((folder / name for name in names), "Only DICOM is read inside an archive.")
    return [source for folder, names in folders.items() for source in DicomReader().find(folder, names)]


def _walk(folder: Path, found: Survey, seen: set[Path]) -> list[SubjectFiles]:
    if (real := folder.resolve()) in seen:
        return []
    try:
        entries = sorted((entry.name, entry.is_dir()) for entry in os.scandir(folder) if entry.name[0] != ".")
    except OSError:
        found.unused[folder] = "The folder may not be read. Check its permissions."
        return []
    names = [name for name, is_folder in entries if not is_folder]
    if _OUTPUTS & set(names):
        found.unused[folder] = "It is a cohort, a model or another of Cardioform's outputs."
        return []
    folders = [folder / name for name, is_folder in entries if is_folder and name != "__MACOSX"]
    here = _in_folder(folder, names, found)
    below = [source for path in folders for source in _walk(path, found, seen | {real})]
    return _beside_studies(folder, _without_by_products(folder, here, below, found), found)


def _without_by_products(
    folder: Path, here: list[SubjectFiles], below: list[SubjectFiles], found: Survey
) -> list[SubjectFiles]:
    """Less the surfaces and guide points that were made from the masks or images beside them."""
    own = {source.subject for source in here if isinstance(source.reader, VolumeReader)}
    kept = []
    for source in here + below:
        surfaces = isinstance(source.reader, CloudReader | GuidePointReader)
        if surfaces and (source.subject in own or folder.name in own):
            found.set_aside(source, "The subject's masks or images were used.")
        else:
            kept.append(source)
    return kept


def _beside_studies(folder: Path, sources: list[SubjectFiles], found: Survey) -> list[SubjectFiles]:
    """Settle the files that lie among a DICOM study's, or in a folder named after it. They never lend it that name.

    A user's own masks or surfaces take the study's place. Anything else is a stray.
    """
    studies = {source.subject: source for source in sources if isinstance(source.reader, DicomReader)}
    if not studies:
        return sources
    only = next(iter(studies.values())) if len(studies) == 1 else None
    words = patient_words(only.study) if only and only.study else set()
    loose = any(source.study and source.study.parent == folder for source in sources)
    kept, replaced = [], False
    for source in sources:
        local = any(path.parent == folder for path in source.files.values())
        personal = bool(words & set(re.findall(r"[^\W\d_]+", source.subject.casefold())))
        volumes = isinstance(source.reader, VolumeReader)
        drawn = has_masks(source) if volumes else len(source.files) > 1 and not loose
        if source.study or not (
            personal or (local and (source.subject == folder.name or (loose and (only or not drawn))))
        ):
            kept.append(source)
        elif drawn and only and not (found.images_only or replaced):
            kept.append(
                replace(source, subject=only.subject if personal or loose else source.subject, study=only.study)
            )
            replaced = True
        elif drawn and not (loose or only or found.images_only):
            kept.append(source)
        else:
            found.set_aside(source, "It lies among the files of a DICOM study, which was used.")
    if replaced:
        for source in (source for source in kept if isinstance(source.reader, DicomReader)):
            found.set_aside(source, "The masks or surfaces beside this study were used.")
    return [source for source in kept if not (replaced and isinstance(source.reader, DicomReader))]


def _joined(sources: list[SubjectFiles]) -> list[SubjectFiles]:
    """With the parts of a subject that spans folders made one."""
    parts = defaultdict(list)
    for source in (source for source in sources if source.reader.spans_folders):
        parts[source.subject].append(source)
    whole = [source for source in sources if not source.reader.spans_folders]
    broken = {source.subject for source in whole if isinstance(source.reader, Unusable)}
    for own in (own for subject, own in parts.items() if subject not in broken):
        whole.append(replace(own[0], files=numbered(path for part in own for path in part.files.values())))
    return whole


def _paired(sources: list[SubjectFiles]) -> list[SubjectFiles]:
    """With a subject's images and masks made one where they lie in two folders, as nnU-Net and EMIDEC keep them."""
    named = defaultdict(list)
    for source in sources:
        named[source.subject].append(source)
    for subject, pair in named.items():
        if len(pair) == 2 and all(isinstance(source.reader, VolumeReader) for source in pair):
            first, second = (as_masks(s) if not has_masks(s) and holds_masks(s) else s for s in pair)
            if has_masks(first) != has_masks(second):
                images, masks = sorted((first, second), key=has_masks)
                named[subject] = [replace(masks, files=images.files | masks.files, info=images.info | masks.info)]
    return [source for own in named.values() for source in own]


def _with_unnamed(sources: list[SubjectFiles], found: Survey) -> list[SubjectFiles]:
    """A volume whose name is of no layout is a subject, unless others have names: then only its namesake's partner."""
    unnamed = [
        SubjectFiles(stem, VolumeReader(), {"image_sa": path})
        for path, reason in found.unused.items()
        if reason == NO_LAYOUT and (stem := volume_stem(path))
    ]
    known = {source.subject for source in sources}
    plain = all(set(source.files) <= {"sa", "image_sa"} for source in sources)
    return _paired(sources + [source for source in unnamed if plain or source.subject in known])


def _as_segmented(sources: list[SubjectFiles], root: Path, found: Survey) -> list[SubjectFiles]:
    """With what the table of a `segment` folder says: its warnings, its columns, and who failed or was left out."""
    by_folder: dict[Path, list[SubjectFiles]] = defaultdict(list)
    for source in sources:
        by_folder[source.files["cine"].parents[1] if "cine" in source.files else root].append(source)
    kept = []
    for folder in dict.fromkeys([root, *by_folder]):
        own = by_folder[folder]
        if not ((folder / "segmentation.json").exists() and (folder / "subjects.csv").exists()):
            kept += own
            continue
        rows = Stage.read(folder, "segmentation").table.set_index("subject").to_dict("index")
        for source in own:
            if (row := rows.pop(source.subject, None)) is None and "cine" in source.files:
                found.set_aside(source, "Its row was deleted from the subjects.csv of `segment`.")
            else:
                kept.append(_with_row(source, row or {}))
        if folder.is_relative_to(root):
            kept += [_with_row(unusable(str(name), "Its masks are missing."), row) for name, row in rows.items()]
    return kept


def _with_row(source: SubjectFiles, row: dict) -> SubjectFiles:
    status, message = row.get("status"), row.get("message")
    columns = {name: value for name, value in row.items() if name not in ("status", "message") and pd.notna(value)}
    if status == "failed":
        source = replace(source, reader=Unusable(message or "It is marked as failed in the subjects.csv of `segment`."))
    return replace(source, info=columns | source.info, warnings=(message,) if message and status == "warning" else ())
