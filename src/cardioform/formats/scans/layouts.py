"""The file names of each layout, and the subjects that one folder's files make up."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cardioform.anatomy.heart import PHASES
from cardioform.formats.scans.clouds import is_cloud_file
from cardioform.formats.scans.reader import Source
from cardioform.formats.scans.volumes import nifti_stem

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
_WORD = r"(?<![a-z0-9])({})(?![a-z0-9])"
_SURFACE_WORDS = {
    "lv_endo": r"lv[ _-]?endo(cardi(al|um))?",
    "rv_endo": r"rv[ _-]?endo(cardi(al|um))?",
    "lv_epi": r"(?<!rv[ _-])(lv[ _-]?)?epi(cardi(al|um))?",
}
_GUIDE_POINTS = re.compile(r"GPFile_(\d+)\.txt", re.IGNORECASE)
_INFO_FIELDS = {"group": "group", "height": "height_cm", "weight": "weight_kg", "ed": "ed_frame", "es": "es_frame"}


def unusable(subject: str, message: str) -> Source:
    """A subject that will fail, with this cause, while the others go on."""
    return Source(subject, "unusable", {}, {"message": message})


def sources_in(folder: Path, names: Sequence[str], images_only: bool) -> list[Source]:
    """The subjects among these files of a folder: masks or images if there are any, else guide points or surfaces."""
    found = _nifti_sources(folder, names, images_only)
    if found or images_only:
        return found
    guide_points = {f"frame_{int(m[1])}": folder / name for name in names if (m := _GUIDE_POINTS.fullmatch(name))}
    return [Source(folder.name, "guidepoints", guide_points)] if guide_points else _cloud_sources(folder, names)


def masks_or_images(subject: str, files: dict[str, Path], info: dict[str, Any], images_only: bool) -> Source | None:
    """Masks, with their `image_` files beside them, where there are any of the short axis. Else the images."""
    images = {role.removeprefix("image_"): path for role, path in files.items() if role.startswith("image_")}
    masked = any(role.startswith("sa") for role in files)
    if masked and not images_only:
        return Source(subject, "masks", files, info)
    if images:
        long_axis = {f"mask_{role}": path for role, path in files.items() if role[0] in "234"}
        return Source(subject, "images", images | long_axis, info)
    return None if images_only else Source(subject, "masks", files, info)


def _nifti_sources(folder: Path, names: Sequence[str], images_only: bool) -> list[Source]:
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
        if source := masks_or_images(subject, files | extras, info, images_only):
            sources.append(source)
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


def _cloud_sources(folder: Path, names: Sequence[str]) -> list[Source]:
    """Roles are `<surface or cloud>:<phase, frame or nothing>`."""
    groups: dict[str, dict[str, list[Path]]] = defaultdict(lambda: defaultdict(list))
    for path in filter(is_cloud_file, (folder / name for name in names)):
        stem, surface, when = path.stem, "cloud", ""
        for name, words in _SURFACE_WORDS.items():
            if match := re.search(_WORD.format(words) + r"(_(?P<frame>\d+)$)?", stem, re.IGNORECASE):
                stem, surface, when = stem.replace(match[0], ""), name, match["frame"] or ""
                break
        if match := re.search(_WORD.format(r"E[DS]|frame(?P<frame>\d+)"), stem, re.IGNORECASE):
            stem, when = (
                stem.replace(match[0], ""),
                str(int(match["frame"]) - 1) if match["frame"] else match[0].upper(),
            )
        groups[stem.strip(" _-.")][f"{surface}:{when}"].append(path)
    return [
        Source(prefix or folder.name, "clouds", {role: paths[0] for role, paths in roles.items()})
        if all(len(paths) == 1 for paths in roles.values())
        else unusable(prefix or folder.name, "A surface is there in more than one file. Keep one format.")
        for prefix, roles in groups.items()
    ]
