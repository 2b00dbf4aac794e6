"""Where the ventricles end in each frame, from short-axis slices alone.

A slice is in or out, but the base moves smoothly. It descends in step with the contraction, by a distance that the
narrowing of the ventricle suggests. The frames at which slices leave and return fix its height. They correct that
distance, as does the LV's wall, which keeps its volume. The estimate is the posterior mean over a grid of both.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, softmax

from cardioform.anatomy.beat import contraction, steady_area
from cardioform.anatomy.contours import Contour, Contours
from cardioform.anatomy.heart import SURFACES
from cardioform.anatomy.phases import PHASES
from cardioform.anatomy.rings import area_mm2
from cardioform.anatomy.slices import SHORT_AXIS
from cardioform.reconstruction.stack import height


@dataclass(frozen=True)
class _Habits:
    """How a segmenter's masks relate to the heart."""

    descent: float = 0.45
    """The base's descent as a share of the LV's length, over the share by which its radius shortens."""
    outflow_mm: float = 0.0
    """How far below the valves it lets go of a slice."""
    wall_gain: float = 0.0
    """The share by which its wall seems to grow, over the share by which the radius shortens."""


_BUNDLED = _Habits(0.3, 3.0, 0.2)
"""Taught by ACDC, it counts closed trabeculae as muscle, and drops a slice once the outflow tract opens its ring."""
_WALL_SPREAD = 0.04  # the SD of the wall's growth
_RV_DESCENT_MM = 30.0  # for each share of its area that the RV loses
_EDGE_MM = 1.5  # over which a slice goes from in to out
_INDEPENDENT_FRAMES = 4  # the same slice misleads in the same way in the frames of one cine
_SPECK = 0.25  # of the section below it


def sections(contours: Contours, surface: str) -> tuple[np.ndarray, np.ndarray]:
    """A surface's areas (phase, slice), and the slices' heights from the apex up, given in the stack's frame."""
    heights = {
        n: plane.origin @ plane.normal / plane.normal[2]
        for n, plane in enumerate(contours.planes)
        if plane.view == SHORT_AXIS
    }
    order, phases = sorted(heights, key=heights.__getitem__), contours.phases
    areas = np.zeros((len(phases), len(order)))
    for curve in contours.find(surface=surface, short=True):
        areas[phases.index(curve.phase), order.index(curve.plane)] = area_mm2(curve.points)
    return areas, np.array([heights[n] for n in order])


def with_estimated_base(contours: Contours, bundled: bool) -> Contours:
    """With a level valve for each cavity and phase, and without the contours that lie beyond it.

    If the `bundled` segmenter drew them, its habits are allowed for.
    """
    (lv, heights), epi, rv = (sections(contours, "lv_endo"), *(sections(contours, s)[0] for s in SURFACES[1:]))
    ed = contours.find(contours.key_phases[0], "lv_endo", short=True)
    middle = ed[len(ed) // 2].plane
    stack = _Stack(heights, contours.planes[middle].spacing_mm, contraction(lv))
    tracks = {"lv_endo": _lv_base(stack, lv, np.maximum(epi - lv, 0), _BUNDLED if bundled else _Habits())}
    if (drawn := rv.any(axis=1)).sum() > len(PHASES):  # Two frames say too little of the RV, whose base is not flat.
        tracks["rv_endo"] = np.full(len(rv), np.nan)
        tracks["rv_endo"][drawn] = _rv_base(replace(stack, course=stack.course[drawn]), rv[drawn])
    ends = {
        (phase, cavity): z
        for cavity, track in tracks.items()
        for phase, z in zip(contours.phases, track, strict=True)
        if np.isfinite(z)
    }
    outlines = {cavity: _widest(contours, cavity) for cavity in tracks}
    valves = [
        Contour(np.insert(outlines[name], 2, z, axis=1), name, phase, middle) for (phase, name), z in ends.items()
    ]
    above = {
        curve
        for curve in contours.find(short=True)
        if height(curve) > ends.get((curve.phase, curve.surface.replace("epi", "endo")), np.inf) + _EDGE_MM
    }
    kept = tuple(curve for curve in contours.curves if curve not in above)
    return replace(contours, curves=kept, valves=(*contours.valves, *valves))


def _widest(contours: Contours, cavity: str) -> np.ndarray:
    """The x and y of the cavity's largest section at ED."""
    return max((c.points for c in contours.find(contours.key_phases[0], cavity, short=True)), key=area_mm2)[::4, :2]


@dataclass(frozen=True, eq=False)
class _Stack:
    heights: np.ndarray
    spacing_mm: float
    course: np.ndarray

    def tops(self, areas: np.ndarray) -> np.ndarray:
        """The index of the last slice in each frame that holds more than a speck."""
        whole = areas > _SPECK * np.pad(areas, ((0, 0), (1, 0)))[:, :-1]
        return (whole * np.arange(len(self.heights))).max(axis=1)

    def candidates(self, areas: np.ndarray, descent_mm: float, spread_mm: float) -> tuple[np.ndarray, np.ndarray]:
        """Tracks of the base (track, frame), and the log of each one's chance, given the slices that are labelled."""
        tops, spacing = self.heights[self.tops(areas)], self.spacing_mm
        # Nothing was seen beyond the stack, so the ventricle is taken to end before the next slice would be.
        heights = np.append(self.heights, self.heights[-1] + spacing)
        heights = heights[(heights > tops.min() - 1.5 * spacing) & (heights < tops.max() + 2.5 * spacing)]
        grid = np.meshgrid(np.arange(tops.min() - 5, tops.max() + 2 * spacing), np.arange(30.0))
        start, descent = (axis.reshape(-1, 1) for axis in grid)
        tracks, sides = start - descent * self.course, np.where(heights <= tops[:, None], 1, -1)
        chances = 0.01 + 0.98 * expit(sides * (tracks[..., None] - heights) / _EDGE_MM)
        evidence = np.log(chances).sum(axis=2).mean(axis=1) * min(len(tops), _INDEPENDENT_FRAMES)
        return tracks, evidence - 0.5 * ((descent[:, 0] - descent_mm) / spread_mm) ** 2


def _lv_base(stack: _Stack, areas: np.ndarray, walls: np.ndarray, habits: _Habits) -> np.ndarray:
    area, tops = steady_area(areas), stack.tops(areas)
    shortening = min(1 - np.sqrt(area.min() / area.max()), 0.45)
    length_mm = stack.heights[tops.max()] - stack.heights[areas.any(axis=0)][0] + stack.spacing_mm
    descent_mm = habits.descent * length_mm * shortening
    tracks, logs = stack.candidates(areas, descent_mm, 1 + 0.25 * descent_mm)
    tracks += habits.outflow_mm
    if stack.course.max() > 0.8 and walls.any(axis=1).all():
        frames, labelled = np.arange(len(areas)), walls @ np.gradient(stack.heights)
        basal = (walls[frames, tops] + walls[frames, tops - 1]) / 2
        volumes = np.maximum(labelled + basal * (tracks - stack.heights[tops] - stack.spacing_mm / 2), 1)
        gain = np.log(volumes[:, stack.course > 0.8].mean(axis=1) / volumes[:, stack.course < 0.2].mean(axis=1))
        logs -= 3 * np.log1p(((gain - habits.wall_gain * shortening) / _WALL_SPREAD) ** 2 / 5)  # Student's t
    return softmax(logs) @ tracks


def _rv_base(stack: _Stack, areas: np.ndarray) -> np.ndarray:
    area = steady_area(areas)
    tracks, logs = stack.candidates(areas, _RV_DESCENT_MM * (1 - area.min() / area.max()), 5.0)
    return softmax(logs) @ tracks
