"""Quality control: what makes a heart doubtful (a warning) or unusable (an error)."""

import numpy as np

from cardioform.anatomy.contours import Contours
from cardioform.anatomy.measures import Named, clearance_mm
from cardioform.anatomy.shell import vertex_areas, volume_ml
from cardioform.errors import CardioformError
from cardioform.reconstruction.stack import column, height

_FEW_SLICES = 5
_POOR_FIT_MM, _USELESS_FIT_MM = 1.5, 3.0


def usable_surfaces(contours: Contours) -> tuple[tuple[str, ...], list[str]]:
    """The surfaces that every phase has enough of, and warnings about the stack, given in its own frame."""
    counts = {s: {phase: len(column(contours, phase, s)) for phase in contours.phases} for s in contours.surfaces}
    ed, warnings = contours.key_phases[0], []
    for phase in contours.phases:
        if not counts["lv_endo"][phase]:
            raise CardioformError(f"There is no LV cavity at {phase}.")
    surfaces = tuple(s for s in contours.surfaces if counts[s][ed] >= 2 and min(counts[s].values()) >= 1)
    for surface, name in (("lv_epi", "LV epicardium"), ("rv_endo", "RV")):
        if surface not in surfaces:
            warnings.append(f"The {name} is missing or in too few slices, so the heart has none.")
    if counts["lv_endo"][ed] < _FEW_SLICES:
        warnings.append(f"The LV is in only {counts['lv_endo'][ed]} slices at {ed}.")
    for phase in contours.key_phases:
        for surface, name in (("lv_epi", "LV"), ("rv_endo", "RV")):
            curves = column(contours, phase, surface)
            steps = np.diff([height(curve) for curve in curves]) / [
                contours.planes[c.plane].spacing_mm for c in curves[1:]
            ]
            if missing := int(np.clip(np.rint(steps) - 1, 0, None).sum()):
                warnings.append(f"The {name} has a gap at {phase}: {missing} of its slices are unlabelled.")
    return surfaces, warnings


def fit_mm(shells: Named, contours: Contours) -> float:
    """The mean distance from the contours at ED and ES to the surfaces."""
    distances = [
        np.abs(clearance_mm(shell, np.concatenate([curve.points for curve in contours.find(phase, surface)])))
        for (phase, surface), shell in shells.items()
        if phase in contours.key_phases
    ]
    return float(np.concatenate(distances).mean())


def check_fit(distance_mm: float) -> list[str]:
    problem = f"The surfaces fit poorly: the contours lie {distance_mm:.1f} mm from them on average."
    if distance_mm > _USELESS_FIT_MM:
        raise CardioformError(f"{problem} Check the masks, and that all views are of one scan.")
    return [problem] if distance_mm > _POOR_FIT_MM else []


def check_size(lv_endo: np.ndarray) -> list[str]:
    """Judge the end-diastolic LV's volume and proportions."""
    volume = volume_ml(lv_endo)
    length = np.linalg.norm(lv_endo[-1].mean(axis=0) - lv_endo[0, 0])
    width = 2 * np.linalg.norm(lv_endo - lv_endo.mean(axis=1, keepdims=True), axis=2).mean(axis=1).max()
    size = f"The LV holds {volume:.3g} mL and is {length:.3g} mm long and {width:.3g} mm wide"
    if not (5 <= volume <= 1200 and 0.55 <= length / width <= 5):
        raise CardioformError(f"{size}, which is implausible. Check the input's spacing and units.")
    return [] if 40 <= volume <= 550 and 0.85 <= length / width <= 3.2 else [f"{size}, which is unusual in an adult."]


def check_contraction(shells: Named) -> list[str]:
    if not {("ED", "lv_endo"), ("ES", "lv_endo")} <= shells.keys():
        return []
    ed, es = (volume_ml(shells[phase, "lv_endo"]) for phase in ("ED", "ES"))
    problem = f"The LV is larger at ES ({es:.0f} mL) than at ED ({ed:.0f} mL)."
    if es > 1.1 * ed:
        raise CardioformError(f"{problem} Check whether the phases are swapped.")
    return [problem] if es > ed else []


def outflow_lead_mm(rv_endo: np.ndarray) -> float:
    """How much further to the front (+y) the RV's basal third lies than the rest. It is negative in a mirror image."""
    area, z = vertex_areas(rv_endo), rv_endo[..., 2]
    basal = z > z.max() - np.ptp(z) / 3
    upper, lower = (np.average(rv_endo[..., 1], weights=area * part) for part in (basal, ~basal))
    return float(upper - lower)


def check_handedness(rv_endo: np.ndarray) -> list[str]:
    if (lead := outflow_lead_mm(rv_endo)) >= 0:
        return []
    return [
        f"The heart may be a mirror image: the base of the RV lies {-lead:.0f} mm behind the rest, not in front. "
        "If most subjects say so, change --mirror."
    ]
