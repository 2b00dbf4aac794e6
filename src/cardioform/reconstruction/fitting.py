"""From contours to a Heart."""

from dataclasses import dataclass

import numpy as np

from cardioform.anatomy.contours import Contours
from cardioform.anatomy.frame import heart_frame, transform
from cardioform.anatomy.heart import POINTS, Heart
from cardioform.anatomy.measures import named
from cardioform.anatomy.shell import heart_from_shells
from cardioform.reconstruction import quality
from cardioform.reconstruction.loft import loft
from cardioform.reconstruction.nesting import nested
from cardioform.reconstruction.shifts import slice_shifts
from cardioform.reconstruction.stack import stack_frame, without_strays


@dataclass(frozen=True, eq=False)
class Reconstruction:
    heart: Heart
    shells: np.ndarray
    """The surfaces that the heart's points lie on."""
    poses: np.ndarray
    """For each plane, the rigid matrix from the contours' world to the heart frame, misalignment corrected."""
    values: dict[str, float | str]
    warnings: tuple[str, ...]


def fit_heart(contours: Contours, to_source: np.ndarray, points: int = POINTS, seed: int = 0) -> Reconstruction:
    to_world = stack_frame(contours)
    contours = without_strays(contours.moved(np.linalg.inv(to_world)))
    surfaces, warnings = quality.usable_surfaces(contours)
    phases, ed = contours.phases, contours.phases.index(contours.key_phases[0])
    poses = slice_shifts(contours)
    contours = contours.moved(poses)
    shells = np.stack([nested(loft(contours, phase, surfaces), surfaces) for phase in phases])
    fit_mm = quality.fit_mm(named(shells, phases, surfaces), contours)
    to_stack = heart_frame(shells[ed, 0], shells[ed, -1] if "rv_endo" in surfaces else None)
    shells = transform(np.linalg.inv(to_stack), shells)
    warnings += quality.check_size(shells[ed, 0]) + quality.check_fit(fit_mm)
    warnings += quality.check_contraction(named(shells, phases, surfaces))
    warnings += quality.check_handedness(shells[ed, -1]) if "rv_endo" in surfaces else []
    rng = np.random.default_rng(seed)
    heart = heart_from_shells(shells, rng, phases, surfaces, points, to_source @ to_world @ to_stack)
    values: dict[str, float | str] = {
        "base": "last slice",
        "views": " ".join(contours.views),
        "method": "geometric",
        "fit_mm": fit_mm,
    }
    return Reconstruction(
        heart, shells, np.linalg.inv(to_stack) @ poses @ np.linalg.inv(to_world), values, tuple(warnings)
    )
