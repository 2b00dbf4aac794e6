"""Volumes, mass and wall thickness of any Heart."""

import numpy as np

from cardioform.anatomy.aha import SEGMENT_NAMES, aha_segments
from cardioform.anatomy.heart import MEASURES, Heart, key_phases
from cardioform.anatomy.neighbours import nearest
from cardioform.anatomy.shell import normals, vertex_areas, volume_ml
from cardioform.anatomy.surface import fit_shells

MYOCARDIUM_G_PER_ML = 1.05
Named = dict[tuple[str, str], np.ndarray]
"""Shells by phase and surface."""


def named(shells: np.ndarray, phases: tuple[str, ...], surfaces: tuple[str, ...]) -> Named:
    return {(phases[p], surfaces[s]): shells[p, s] for p, s in np.ndindex(shells.shape[:2])}


def measure(heart: Heart, shells: np.ndarray | None = None) -> dict[str, float]:
    """`MEASURES`, with NaN where a phase or surface is absent. Give `shells` if `fit_shells(heart)` is at hand."""
    return volumes(_ed_and_es(heart, shells))


def wall(heart: Heart, shells: np.ndarray | None = None) -> dict[str, float]:
    """For each AHA segment: `thickness_ed_01_mm`, `thickness_es_01_mm` and `thickening_01_pct`, or NaN."""
    return thicknesses(_ed_and_es(heart, shells))


def volumes(shells: Named) -> dict[str, float]:
    """`measure`, from shells."""

    def volume(phase: str, surface: str) -> float:
        return volume_ml(shells[phase, surface]) if (phase, surface) in shells else np.nan

    values = []
    for cavity in ("lv_endo", "rv_endo"):
        ed, es = volume("ED", cavity), volume("ES", cavity)
        values += [ed, es, 100 * (1 - es / ed)]
    values.append(MYOCARDIUM_G_PER_ML * (volume("ED", "lv_epi") - values[0]))
    return dict(zip(MEASURES, values, strict=True))


def thicknesses(shells: Named) -> dict[str, float]:
    """`wall`, from shells."""
    ed, es = (
        segment_thickness_mm(shells[phase, "lv_endo"], shells[phase, "lv_epi"])
        if {(phase, "lv_endo"), (phase, "lv_epi")} <= shells.keys()
        else np.full(len(SEGMENT_NAMES), np.nan)
        for phase in ("ED", "ES")
    )
    columns = {"thickness_ed_{:02}_mm": ed, "thickness_es_{:02}_mm": es, "thickening_{:02}_pct": 100 * (es / ed - 1)}
    return {name.format(s): float(values[s - 1]) for name, values in columns.items() for s in SEGMENT_NAMES}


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


def _ed_and_es(heart: Heart, shells: np.ndarray | None) -> Named:
    if shells is None:
        heart = heart.select(key_phases(heart.phases))
        shells = fit_shells(heart)
    return named(shells, heart.phases, heart.surfaces)
