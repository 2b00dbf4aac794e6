"""A heart's position, wall thickness, thickening and motion at each point, in a way that compares between hearts.

Point (ring, spoke) of a fitted surface lies the same share of the way from apex to rim, and the same share of the way
round from the septum's side, in every heart. That is a geometric correspondence: no tissue or landmark is tracked.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cardioform.anatomy.aha import LEVELS, aha_segments, polar
from cardioform.anatomy.phases import PHASES
from cardioform.anatomy.rings import cut_spokes
from cardioform.anatomy.shell import FACES, RINGS, SPOKES, Shells, normals, vertex_areas
from cardioform.anatomy.thickness import clearance_mm, has_wall, wall_reach

SYSTOLE = "ED-ES"
"""The phase of a map of the change from ED to ES."""
EDGES = np.vstack([FACES[:, :2], FACES[:, 1:], FACES[:, ::2], [(0, spoke) for spoke in range(1, SPOKES)]])
"""Neighbouring points of a surface. The apex's copies, which no triangle uses, are joined to it."""


class Map(NamedTuple):
    measure: str
    """`position`, `thickness`, `thickening` or `motion`."""
    phase: str
    surface: str


@dataclass(frozen=True, eq=False)
class MeanHeart:
    """The mean of some hearts' surfaces, on which their maps are drawn and against which position is measured."""

    shells: Shells

    @cached_property
    def maps(self) -> list[Map]:
        """Those that its phases and surfaces allow."""
        shells = self.shells
        walls = [str(phase) for phase in shells.phases if has_wall(shells, phase)]
        return [
            *(Map("thickness", phase, "lv_endo") for phase in walls),
            *([Map("thickening", SYSTOLE, "lv_endo")] if set(PHASES) <= set(walls) else []),
            *(Map("motion", SYSTOLE, name) for name in shells.surfaces if all(shells.has(p, name) for p in PHASES)),
            *(Map("position", str(phase), name) for phase in shells.phases for name in shells.at(phase)),
        ]

    @property
    def oriented(self) -> bool:
        """Whether an RV shows where the LV's septum is."""
        return {"lv_endo", "rv_endo"} <= set(self.shells.surfaces)

    def drawn_at(self, which: Map) -> str:
        """The phase of the surface that carries a map. The wall is followed from where it lay at ED."""
        return which.phase if which.measure == "position" or not self.shells.has("ED", which.surface) else "ED"

    def shell(self, which: Map) -> np.ndarray:
        return self.shells[self.drawn_at(which), which.surface]

    def areas(self, which: Map) -> np.ndarray:
        """Each point's, in mm²."""
        return vertex_areas(self.shell(which)).ravel()

    def segments(self, which: Map) -> np.ndarray:
        """Each point's AHA segment, or 0 on the RV and where there is none to place them by."""
        if which.surface == "rv_endo" or not self.oriented:
            return np.zeros(RINGS * SPOKES, int)
        return aha_segments(self.shell(which), self.shells[self.drawn_at(which), "lv_endo"]).ravel()

    @cached_property
    def _outward(self) -> np.ndarray:
        return normals(np.nan_to_num(self.shells.vertices))

    @cached_property
    def _of_base(self) -> np.ndarray:
        """(map, point): the basal wall at ES, which a roughly placed base leaves unknown."""
        basal = np.zeros((len(self.maps), RINGS * SPOKES), bool)
        for row, which in zip(basal, self.maps, strict=True):
            if which.measure == "thickening" or which[:2] == ("thickness", "ES"):
                row[:] = polar(self.shell(which), self.shell(which))[0].ravel() >= LEVELS[-2]
        return basal

    def values(self, shells: Shells, rough_base: bool = False) -> np.ndarray:
        """Float32 millimetres (map, point) of a heart with the same phases and surfaces.

        Position is outwards from the mean heart, along its normal. Motion is inwards, along the heart's own at ED.
        """
        thickness = {
            which.phase: _thickness(shells, which.phase) for which in self.maps if which.measure == "thickness"
        }
        position = np.einsum("...i,...i", shells.vertices - self.shells.vertices, self._outward)
        values = np.empty((len(self.maps), RINGS, SPOKES), np.float32)
        for row, (measure, phase, surface) in zip(values, self.maps, strict=True):
            if measure == "position":
                row[:] = position[shells.position(phase, surface)]
            elif measure == "motion":
                at_ed = shells["ED", surface]
                row[:] = np.einsum("...i,...i", at_ed - shells["ES", surface], normals(at_ed))
            else:
                row[:] = thickness[phase] if measure == "thickness" else thickness["ES"] - thickness["ED"]
        flat = values.reshape(len(values), -1)
        return np.where(self._of_base, np.nan, flat) if rough_base else flat


def _thickness(shells: Shells, phase: str) -> np.ndarray:
    """From each point of the endocardium to the epicardium, over the part that holds the wall seen at ED."""
    endo = shells[phase, "lv_endo"]
    if phase != "ED" and (reach := wall_reach(shells, phase)) < 1:
        endo = cut_spokes(endo, polar(endo, endo)[0] - reach)
    return -clearance_mm(shells[phase, "lv_epi"], endo)
