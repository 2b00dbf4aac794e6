"""Finding the subjects in a file, a tree of folders or a manifest."""

import logging
import os
import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from cardioform.errors import CardioformError
from cardioform.formats.scans.clouds import CloudReader
from cardioform.formats.scans.dicom import DicomReader
from cardioform.formats.scans.guidepoints import GuidePointReader
from cardioform.formats.scans.layouts import VolumeReader
from cardioform.formats.scans.manifest import is_manifest, read_input_manifest
from cardioform.formats.scans.reader import Reader, SubjectFiles
from cardioform.formats.scans.volumes import nifti_stem

log = logging.getLogger(__name__)

READERS: tuple[Reader, ...] = (VolumeReader(), GuidePointReader(), CloudReader(), DicomReader())
"""A folder's files belong to the first of these that knows any."""
_OUTPUTS = {"cohort.json", "meshes.json", "simulation.json", "model.json"}


def find_sources(root: Path) -> list[SubjectFiles]:
    """Every subject, in order of name."""
    root = Path(os.path.abspath(root))  # noqa: PTH100 (`resolve` would name a linked subject after its target)
    if not root.exists():
        raise CardioformError(f"{root} does not exist.")
    if is_manifest(root):
        return read_input_manifest(root, READERS, find_sources)
    unnamed: list[Path] = []
    if root.is_dir():
        sources = _joined(_walk(root, unnamed, set()))
    else:
        sources = [_alone(source) for source in _in_folder(root.parent, [root.name], unnamed)]
    if unnamed and sources:
        log.warning("%d NIfTI files have names of no known layout. To use them, list them in a manifest.", len(unnamed))
    sources = sources or [SubjectFiles(nifti_stem(path) or "", VolumeReader(), {"image_sa": path}) for path in unnamed]
    if not sources:
        raise CardioformError(
            f"{root} holds no images, masks, guide points, surfaces or clouds that Cardioform knows. "
            "For another layout, give a manifest CSV."
        )
    return sorted(sources, key=lambda source: source.subject)


def _alone(source: SubjectFiles) -> SubjectFiles:
    """A single mask or image is the whole subject, whatever phase its name gives."""
    return replace(source, files={re.sub(r"sa_E[DS]$", "sa", role): path for role, path in source.files.items()})


def _in_folder(folder: Path, names: list[str], unnamed: list[Path]) -> list[SubjectFiles]:
    for reader in READERS:
        if sources := reader.find(folder, names):
            return sources
    unnamed += [folder / name for name in names if nifti_stem(Path(name))]
    return []


def _walk(folder: Path, unnamed: list[Path], seen: set[Path]) -> list[SubjectFiles]:
    if (real := folder.resolve()) in seen:
        return []
    try:
        entries = sorted((entry.name, entry.is_dir()) for entry in os.scandir(folder) if entry.name[0] != ".")
    except OSError:
        log.warning("The folder %s cannot be read, and was skipped.", folder)
        return []
    names = [name for name, is_folder in entries if not is_folder]
    if _OUTPUTS & set(names):
        return []
    sources = _in_folder(folder, names, unnamed)
    own = any(source.subject == folder.name for source in sources)
    for name, is_folder in entries:
        if is_folder and name != "__MACOSX":
            below = _walk(folder / name, [] if own else unnamed, seen | {real})
            sources += [source for source in below if not (own and source.reader.accompanies_masks)]
    return sources


def _joined(sources: list[SubjectFiles]) -> list[SubjectFiles]:
    """With the parts of a subject that spans folders made one."""
    parts = defaultdict(list)
    for source in (source for source in sources if source.reader.spans_folders):
        parts[source.subject].append(source)
    whole = [source for source in sources if not source.reader.spans_folders]
    for own in parts.values():
        paths = [path for part in own for path in part.files.values()]
        whole.append(replace(own[0], files={str(number): path for number, path in enumerate(paths)}))
    return whole
