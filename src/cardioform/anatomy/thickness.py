"""Distances to a shell, and the wall's thickness in each AHA segment."""

import numpy as np

from cardioform.anatomy.aha import SEGMENT_NAMES, aha_segments
from cardioform.anatomy.heart import Heart
from cardioform.anatomy.neighbours import nearest
from cardioform.anatomy.phases import PHASES, key_phases
from cardioform.anatomy.shell import Shells, normals, vertex_areas
from cardioform.anatomy.surface import fit_shells


def thicknesses(shells: Shells) -> dict[str, float]:
    """`wall`, from shells."""
    ed, es = (
        segment_thickness_mm(shells[phase, "lv_endo"], shells[phase, "lv_epi"])
        if shells.has(phase, "lv_endo") and shells.has(phase, "lv_epi")
        else np.full(len(SEGMENT_NAMES), np.nan)
        for phase in PHASES
    )
    columns = {"thickness_ed_{:02}_mm": ed, "thickness_es_{:02}_mm": es, "thickening_{:02}_pct": 100 * (es / ed - 1)}
    return {name.format(s): float(values[s - 1]) for name, values in columns.items() for s in SEGMENT_NAMES}


def wall(heart: Heart, shells: Shells | None = None) -> dict[str, float]:
    """The wall of a `heart` in each AHA segment. Give `shells` if `fit_shells(heart)` is at hand.

    Returns:
        `thickness_ed_01_mm`, `thickness_es_01_mm`, `thickening_01_pct` and so on to 17, with NaN for what is absent.
    """
    return thicknesses(shells or fit_shells(heart.select(key_phases(heart.phases))))


def clearance_mm(shell: np.ndarray, points: np.ndarray) -> np.ndarray:
    """How far each point of shape (..., 3) lies outside the shell's surface; negative inside."""
    return offsets(shell, points)[0]


def offsets(shell: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`clearance_mm`, and the shell's outward normal beside each point."""
    vertices = shell.reshape(-1, 3)
    closest = nearest(vertices, points.reshape(-1, 3))[1].reshape(points.shape[:-1])
    outward = normals(shell).reshape(-1, 3)[closest]
    return ((points - vertices[closest]) * outward).sum(axis=-1), outward


def segment_thickness_mm(lv_endo: np.ndarray, lv_epi: np.ndarray) -> np.ndarray:
    """The shortest distance from endocardium to epicardium, averaged by area in each of the 17 segments.

    A cavity that has almost closed may lie outside some segment. That one is measured from the epicardium.
    """
    thickness = _segment_means(-clearance_mm(lv_epi, lv_endo), lv_endo, lv_endo)
    if (missed := np.isnan(thickness)).any():
        thickness[missed] = _segment_means(clearance_mm(lv_endo, lv_epi), lv_epi, lv_endo)[missed]
    return thickness


def _segment_means(values: np.ndarray, shell: np.ndarray, lv_endo: np.ndarray) -> np.ndarray:
    segment, area = aha_segments(shell, lv_endo).ravel() - 1, vertex_areas(shell).ravel()
    total, areas = (np.bincount(segment, weights, len(SEGMENT_NAMES)) for weights in (values.ravel() * area, area))
    return total / np.where(areas > 0, areas, np.nan)
