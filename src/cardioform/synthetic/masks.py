"""The masks that a segmenter would draw, from a virtual scan's contours."""

import numpy as np
from skimage.draw import polygon

from cardioform.anatomy.contours import Contours
from cardioform.anatomy.frame import frame_from_landmarks, transform
from cardioform.anatomy.slices import LV, MYOCARDIUM, RV, SHORT_AXIS, Slice


def rasterised(contours: Contours, pixel_mm: float = 1.5) -> list[Slice]:
    """One slice for each phase and plane. The short-axis ones share a grid, so they stack into a volume."""
    reach = max(np.linalg.norm(curve.points, axis=1).max() for curve in contours.curves) + 5
    side = 2 * int(reach / pixel_mm) + 1
    slices = []
    for phase in contours.phases:
        for index, plane in enumerate(contours.planes):
            to_world = frame_from_landmarks(plane.origin, plane.normal)
            to_world = to_world @ np.diag([pixel_mm, pixel_mm, plane.spacing_mm, 1])
            to_world[:, 3] = to_world @ [-(side // 2), -(side // 2), 0, 1]
            to_pixels = np.linalg.inv(to_world)
            outline = {c.surface: transform(to_pixels, c.points) for c in contours.find(phase) if c.plane == index}
            if plane.view != SHORT_AXIS and {"lv_endo", "lv_epi"} <= outline.keys():
                # The wall ends on either side of the valve, and does not cross it.
                outline["lv_epi"] = np.concatenate([outline["lv_epi"], outline["lv_endo"][::-1]])
            labels = np.zeros((side, side), np.uint8)
            for surface, label in (("rv_endo", RV), ("lv_epi", MYOCARDIUM), ("lv_endo", LV)):
                if surface in outline:
                    labels[polygon(outline[surface][:, 0], outline[surface][:, 1], labels.shape)] = label
            slices.append(Slice(labels, to_world, plane.view, phase))
    return slices
