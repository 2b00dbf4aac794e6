"""biv-me's guide points: a GPFile_<frame>.txt of labelled contour points for each frame."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from cardioform.anatomy.contours import Contour, Contours, Plane, evenly
from cardioform.anatomy.neighbours import nearest
from cardioform.anatomy.phases import given_frames, name_frames
from cardioform.anatomy.rings import area_mm2
from cardioform.anatomy.slices import SHORT_AXIS
from cardioform.errors import CardioformError
from cardioform.formats.scans.clouds import MAX_BYTES
from cardioform.formats.scans.reader import Reader, ReadOptions, SubjectFiles

_PARTS = {
    "lv_endo": ("LV_ENDOCARDIAL",),
    "lv_epi": ("LV_EPICARDIAL", "RV_SEPTUM"),
    "rv_endo": ("RV_FREEWALL", "RV_SEPTUM"),
}
_VALVES = {"lv_endo": "MITRAL_VALVE", "rv_endo": "TRICUSPID_VALVE"}
_MOST_POINTS = 400  # of one contour, since ordering them takes cubic time
GuidePoints = dict[int, dict[str, np.ndarray]]
"""Points by slice and kind."""


class GuidePointReader(Reader):
    """Roles are `frame_<number>`. The planes come from the points themselves."""

    def find(self, folder: Path, names: Sequence[str]) -> list[SubjectFiles]:
        matches = (re.fullmatch(r"GPFile_(\d+)\.txt", name, re.IGNORECASE) for name in names)
        files = {f"frame_{int(match[1])}": folder / match[0] for match in matches if match}
        return [SubjectFiles(folder.name, self, files)] if files else []

    def read(self, source: SubjectFiles, options: ReadOptions) -> Contours:
        cine = {int(role.removeprefix("frame_")): _read(path) for role, path in source.files.items()}
        sizes = np.zeros(max(cine) + 1)
        for index, frame in cine.items():
            loops = (kinds["SAX_LV_ENDOCARDIAL"] for kinds in frame.values() if "SAX_LV_ENDOCARDIAL" in kinds)
            sizes[index] = sum(
                np.sqrt(np.prod(np.linalg.eigvalsh(np.cov(loop.T))[1:])) for loop in loops if len(loop) > 5
            )
        if not sizes.any():
            raise CardioformError("The guide points have no SAX_LV_ENDOCARDIAL contours.")
        indices = name_frames(sizes, given_frames(source.info), options.ed_first, options.all_phases)
        chosen = {phase: cine[index] for phase, index in indices.items()}
        numbers, planes = _planes(list(chosen.values()))
        curves, valves = [], []
        for phase, frame in chosen.items():
            for index, number in enumerate(numbers):
                short = planes[index].view == SHORT_AXIS
                kinds = _with_rv_parts(frame.get(number, {}), "SAX" if short else "LAX")
                for surface, parts in _PARTS.items():
                    names = [f"{'SAX' if short else 'LAX'}_{part}" for part in parts]
                    if len(kinds.get(names[0], ())) > 5:
                        curve = _ordered(np.concatenate([kinds[name] for name in names if name in kinds]))
                        if not short or area_mm2(curve) > 5:
                            curves.append(Contour(evenly(curve, short), surface, phase, index))
                valves += [Contour(kinds[kind], name, phase, index) for name, kind in _VALVES.items() if kind in kinds]
        return Contours(planes, tuple(curves), tuple(valves))


def _with_rv_parts(kinds: dict[str, np.ndarray], view: str) -> dict[str, np.ndarray]:
    """With a whole `RV_ENDOCARDIAL` contour parted into the free wall and the septum, where those are not given."""
    if f"{view}_RV_FREEWALL" in kinds or (rv := kinds.get(f"{view}_RV_ENDOCARDIAL")) is None:
        return kinds
    septal, lv, epi = np.zeros(len(rv), bool), kinds.get(f"{view}_LV_ENDOCARDIAL"), kinds.get(f"{view}_LV_EPICARDIAL")
    if lv is not None and epi is not None and f"{view}_RV_SEPTUM" not in kinds:
        # The septum lies about a wall's thickness from the LV, where the epicardium was left open for it.
        depth_mm, across = nearest(lv, rv)
        least_mm = np.array([depth_mm[np.linalg.norm(lv[across] - lv[n], axis=1) < 6].min() for n in across])
        septal = (depth_mm < np.minimum(least_mm + 2.5, 2.5 * np.median(nearest(lv, epi)[0]))) & (
            nearest(epi, rv)[0] > 3
        )
    parts = {f"{view}_RV_FREEWALL": rv[~septal]}
    return {f"{view}_RV_SEPTUM": rv[septal]} | kinds | parts


def _read(path: Path) -> GuidePoints:
    try:
        if path.stat().st_size > MAX_BYTES // 50:
            raise ValueError("too large")
        table = pd.read_csv(path, sep=r"\s+", skiprows=1, header=None, usecols=range(6), encoding_errors="replace")
        points, slices = table[[0, 1, 2]].to_numpy(np.float64), table[4].astype(int).to_numpy()
        if table.isna().any(axis=None) or not np.isfinite(points).all():
            raise ValueError("a row is cut short")
    except (OSError, ValueError) as error:
        raise CardioformError(f"{path.name} is empty, truncated, too large or not biv-me's guide points.") from error
    kinds = table[3].to_numpy(str)
    return {
        number: {kind: points[(slices == number) & (kinds == kind)] for kind in set(kinds[slices == number].tolist())}
        for number in np.unique(slices).tolist()
    }


def _planes(frames: list[GuidePoints]) -> tuple[list[int], tuple[Plane, ...]]:
    found = {}
    for number in sorted({number for frame in frames for number in frame}):
        kinds = [item for frame in frames for item in frame.get(number, {}).items()]
        if len(points := np.concatenate([points for _, points in kinds])) > 5:
            normal = np.linalg.eigh(np.cov(points.T))[1][:, 0]
            found[number] = _view({kind for kind, _ in kinds}), points.mean(axis=0), normal
    stack = [(origin, normal) for view, origin, normal in found.values() if view == SHORT_AXIS]
    steps = np.diff(np.sort([origin @ stack[0][1] for origin, _ in stack]))
    spacing_mm = float(np.median(steps)) if len(steps) else 10.0
    return list(found), tuple(Plane(view, origin, normal, spacing_mm) for view, origin, normal in found.values())


def _view(kinds: set[str]) -> str:
    if any(kind.startswith("SAX") for kind in kinds):
        return SHORT_AXIS
    if "LAX_LV_ENDOCARDIAL" not in kinds:
        return "rvot"
    return "3ch" if "AORTA_VALVE" in kinds else "4ch" if kinds & {"LAX_RV_FREEWALL", "LAX_RV_ENDOCARDIAL"} else "2ch"


def _ordered(points: np.ndarray) -> np.ndarray:
    """The points as a short round trip (2-opt from the file's order), opened at its longest step."""
    points = points[:: 1 + len(points) // _MOST_POINTS].copy()
    while True:
        apart = np.linalg.norm(points[:, None] - points, axis=2)
        steps = np.diagonal(np.roll(apart, -1, axis=1))
        saving = np.triu(steps[:, None] + steps - apart - np.roll(apart, (-1, -1), axis=(0, 1)), 2)
        first, last = np.unravel_index(saving.argmax(), saving.shape)
        if saving[first, last] < 1e-6:
            return np.roll(points, -1 - steps.argmax(), axis=0)
        points[first + 1 : last + 1] = points[last:first:-1]
