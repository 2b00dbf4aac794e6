"""Masks and images as volumes: the file names of each layout, and the subjects that one folder's files make up."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

from cardioform.anatomy.phases import PHASES
from cardioform.anatomy.slices import SHORT_AXIS, Scan
from cardioform.formats.scans.images import read_images
from cardioform.formats.scans.labels import is_mask
from cardioform.formats.scans.mask_frames import LONG_VIEWS, VIEWS
from cardioform.formats.scans.masks import read_masks
from cardioform.formats.scans.reader import Frames, Images, Reader, SubjectFiles, unusable
from cardioform.formats.scans.volumes import nifti_stem, read_volume

_NIFTI = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        # ukbb_cardiac and `segment`. Without the 4, ukbb_cardiac's long-axis masks are of the atria.
        r"(?P<name>.*?)_?(?P<atria>(seg|label)_la_[234]ch)(_E[DS])?",
        r"((?P<name>.+?)_)??(?P<mask>seg4?_|label_)?(?P<view>sa|(la_)?[234]ch)(_(?P<phase>E[DS]))?",
        r"(?P<name>.+)_(frame(?P<frame>\d+)|4d)(?P<mask>_gt)?",  # ACDC
        r"(?P<name>.+)_(?P<view>sa|la|[234]ch)(_(?P<phase>E[DS])|_cine)?(?P<mask>_gt|_seg|_mask)?",  # M&Ms
        r"((?P<name>.+)_)?(?P<phase>E[DS])(?P<mask>_gt|_seg|_mask)?",
    )
]
_INFO_FIELDS = {"group": "group", "height": "height_cm", "weight": "weight_kg", "ed": "ed_frame", "es": "es_frame"}


class VolumeReader(Reader):
    """Masks under the roles of `read_masks`, with their images under the same roles after `image_`."""

    columns: ClassVar = {
        role: role
        for kind in ("", "image_")
        for view in VIEWS
        for role in (kind + view, *(f"{kind}{view}_{p}" for p in PHASES))
    }

    def find(self, folder: Path, names: Sequence[str]) -> list[SubjectFiles]:
        return _nifti_sources(folder, names)

    def read(self, source: SubjectFiles, frames: Frames) -> Scan | Images:
        images = self.images(source)
        if images and not any(role.startswith(SHORT_AXIS) for role in source.files):
            if not _holds_masks(images):
                return read_images(images)
            source = replace(source, files={role.removeprefix("image_"): path for role, path in images.files.items()})
        return read_masks(source, frames.ed_first, frames.all_phases)

    def images(self, source: SubjectFiles) -> SubjectFiles | None:
        files = {role: path for role, path in source.files.items() if role.startswith("image_")}
        return replace(source, files=files) if files else None


def _holds_masks(source: SubjectFiles) -> bool:
    """Whether files that are named as images are masks, as a segmenter's predictions often are."""
    path = source.files.get("image_sa_ED") or source.files.get("image_sa")
    return path is not None and is_mask(read_volume(path, "The short-axis file").data)


def _nifti_sources(folder: Path, names: Sequence[str]) -> list[SubjectFiles]:
    groups: dict[str, dict[str, list[Path]]] = defaultdict(lambda: defaultdict(list))
    for name in names:
        stem = nifti_stem(Path(name))
        if not (match := stem and next(filter(None, (pattern.fullmatch(stem) for pattern in _NIFTI)), None)):
            continue
        part = match.groupdict()
        group = groups[part["name"] or ""]
        view = {"la": "4ch"}.get(view := (part.get("view") or "sa").lower(), view.removeprefix("la_"))
        when = f"_{int(part['frame'])}" if part.get("frame") else f"_{(part.get('phase') or '').upper()}".rstrip("_")
        if not part.get("atria"):
            group[("" if part["mask"] else "image_") + view + when].append(folder / name)
    beside = {name.lower(): folder / name for name in names} if len(groups) == 1 else {}
    extras = {role: beside[f"{role}.json"] for role in ("poses", "cine") if f"{role}.json" in beside}
    sources = []
    for prefix, roles in groups.items():
        subject = folder.name if "info.cfg" in beside else prefix or folder.name
        if twice := next((r for r, paths in roles.items() if len(paths) > 1 and not r.startswith("image_")), None):
            sources.append(unusable(subject, f"There is more than one mask file for {twice}. Keep one."))
            continue
        try:
            info = _read_info(beside["info.cfg"]) if "info.cfg" in beside else {}
        except (OSError, ValueError):
            sources.append(unusable(subject, "Info.cfg is unreadable, or its ED, ES, Height or Weight is no number."))
            continue
        files = _with_phases({role: paths[0] for role, paths in roles.items()}, info)
        sources.append(SubjectFiles(subject, VolumeReader(), files | extras, info))
    return sources


def _with_phases(files: dict[str, Path], info: dict[str, Any]) -> dict[str, Path]:
    """ACDC's numbered frames under their phases: as Info.cfg says, or else ED first."""
    named = {role: path for role, path in files.items() if not re.search(r"_\d+$", role)}
    for kind in ("sa", "image_sa"):
        numbered = {int(m[1]): path for role, path in files.items() if (m := re.fullmatch(rf"{kind}_(\d+)", role))}
        for phase, earliest in zip(PHASES, [*sorted(numbered), 0, 0], strict=False) if numbered else ():
            if frame := info.get(f"{phase.lower()}_frame", earliest):
                named[f"{kind}_{phase}"] = numbered.get(frame, next(iter(numbered.values())).with_name(".missing.nii"))
    return named


def _read_info(path: Path) -> dict[str, Any]:
    lines = re.findall(r"^\W*(\w+)\s*[:=][ \t]*(\S.*?)\s*$", path.read_text("utf-8-sig", "replace"), re.MULTILINE)
    info: dict[str, Any] = {_INFO_FIELDS[key.lower()]: value for key, value in lines if key.lower() in _INFO_FIELDS}
    for key in info.keys() - {"group"}:
        info[key] = int(info[key]) if key.endswith("_frame") else float(info[key].replace(",", "."))
    return {key: info[key] for key in _INFO_FIELDS.values() if key in info}


def short_axis_only(source: SubjectFiles) -> SubjectFiles:
    files = {role: path for role, path in source.files.items() if not any(view in role for view in LONG_VIEWS)}
    return replace(source, files=files)
