"""Finding the subjects in a file, a tree of folders or a manifest."""

import logging
import os
from dataclasses import replace
from pathlib import Path

from cardioform.errors import CardioformError
from cardioform.formats.scans.dicom import find_dicom
from cardioform.formats.scans.layouts import sources_in
from cardioform.formats.scans.manifest import is_manifest, read_input_manifest
from cardioform.formats.scans.reader import Source
from cardioform.formats.scans.volumes import nifti_stem

log = logging.getLogger(__name__)


_OUTPUTS = {"cohort.json", "meshes.json", "simulation.json", "model.json"}


def find_sources(root: Path, images_only: bool = False) -> list[Source]:
    """Every subject, in order of name. A subject's masks go before its images, unless `images_only`."""
    root = Path(os.path.abspath(root))  # noqa: PTH100 (`resolve` would name a linked subject after its target)
    if not root.exists():
        raise CardioformError(f"{root} does not exist.")
    if is_manifest(root):
        return read_input_manifest(root, images_only, find_sources)
    unnamed: list[Path] = []
    if root.is_dir():
        sources, others = _walk(root, images_only, unnamed, set())
    else:
        sources, others = sources_in(root.parent, [root.name], images_only), [root]
        sources = [_alone(source) for source in sources]
        unnamed += [root] * bool(nifti_stem(root) and not sources)
    studies: dict[str, Source] = {}
    for source in (study for path in others for study in find_dicom(path) if root.is_dir() or not sources):
        paths = [*studies[source.subject].files.values()] if source.subject in studies else []
        studies[source.subject] = replace(
            source, files={str(n): p for n, p in enumerate([*paths, *source.files.values()])}
        )
    sources += studies.values()
    if unnamed and sources:
        log.warning("%d NIfTI files have names of no known layout. To use them, list them in a manifest.", len(unnamed))
    sources = sources or [Source(nifti_stem(path) or "", "images", {"sa": path}) for path in unnamed]
    if not sources:
        kinds = "images" if images_only else "images, masks, guide points, surfaces or clouds"
        raise CardioformError(
            f"{root} holds no {kinds} that Cardioform knows. For another layout, give a manifest CSV."
        )
    return sorted(sources, key=lambda source: source.subject)


def _alone(source: Source) -> Source:
    """A single mask or image is the whole subject, whatever phase its name gives."""
    if source.layout not in ("masks", "images") or not any(role.startswith("sa") for role in source.files):
        return source
    return replace(source, files={"sa": next(iter(source.files.values()))})


def _walk(folder: Path, images_only: bool, unnamed: list[Path], seen: set[Path]) -> tuple[list[Source], list[Path]]:
    """The subjects below a folder, and the largest trees there that have none, and so may hold DICOM."""
    if (real := folder.resolve()) in seen:
        return [], []
    try:
        entries = sorted((entry.name, entry.is_dir()) for entry in os.scandir(folder) if entry.name[0] != ".")
    except OSError:
        log.warning("The folder %s cannot be read, and was skipped.", folder)
        return [], []
    names = [name for name, is_folder in entries if not is_folder]
    if _OUTPUTS & set(names):
        return [], []
    sources, others = sources_in(folder, names, images_only), []
    if not sources:
        unnamed += [folder / name for name in names if nifti_stem(Path(name))]
    own = any(source.subject == folder.name for source in sources)
    for name, is_folder in entries:
        if is_folder and name != "__MACOSX":
            below, bare = _walk(folder / name, images_only, [] if own else unnamed, seen | {real})
            # Inside a subject's own folder, DICOM and surfaces are what its masks came from or led to.
            sources += [source for source in below if not (own and source.layout == "clouds")]
            others += [] if own else bare
    return sources, others if sources else [folder]
