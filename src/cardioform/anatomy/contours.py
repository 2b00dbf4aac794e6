"""Contours: the curves in which image planes cut the heart's surfaces."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from cardioform.anatomy.frame import transform
from cardioform.anatomy.heart import SURFACES
from cardioform.anatomy.phases import key_phases
from cardioform.anatomy.rings import along
from cardioform.anatomy.slices import SHORT_AXIS
from cardioform.errors import CardioformError


@dataclass(frozen=True, eq=False)
class Plane:
    """One slice position of one view. It is one breath-hold, so all its phases share any misalignment."""

    view: str
    origin: np.ndarray
    normal: np.ndarray
    spacing_mm: float

    def moved(self, rigid: np.ndarray) -> "Plane":
        return replace(self, origin=transform(rigid, self.origin), normal=rigid[:3, :3] @ self.normal)


@dataclass(frozen=True, eq=False)
class Contour:
    """Ordered points (n, 3) in right-handed millimetres, on the plane with that index.

    A short-axis contour is a loop. A long-axis one runs from one side of the valve, round the apex, to the other.
    """

    points: np.ndarray
    surface: str
    phase: str
    plane: int


@dataclass(frozen=True, eq=False)
class Contours:
    """A subject's contours. A plane with no contour was imaged and found empty."""

    planes: tuple[Plane, ...]
    curves: tuple[Contour, ...]
    valves: tuple[Contour, ...] = ()
    """Where long-axis planes cross the mitral (`lv_endo`) and tricuspid (`rv_endo`) annulus. Points that go with a
    short-axis plane are an estimate of the base.
    """

    def __post_init__(self) -> None:
        for curve in self.curves + self.valves:
            if curve.points.ndim != 2 or curve.points.shape[1] != 3 or not np.isfinite(curve.points).all():
                raise CardioformError(f"Expected finite contour points of shape (n, 3), got {curve.points.shape}.")
            if curve.surface not in SURFACES or not 0 <= curve.plane < len(self.planes):
                raise CardioformError(f"Expected a known surface and plane, got {curve.surface} on {curve.plane}.")

    @property
    def phases(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(curve.phase for curve in self.curves))

    @property
    def key_phases(self) -> tuple[str, ...]:
        """The first of these fixes the frame."""
        return key_phases(self.phases)

    @property
    def surfaces(self) -> tuple[str, ...]:
        return tuple(name for name in SURFACES if any(curve.surface == name for curve in self.curves))

    @property
    def views(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.planes[index].view for index in sorted({c.plane for c in self.curves})))

    def find(self, phase: str | None = None, surface: str | None = None, short: bool | None = None) -> list[Contour]:
        """The curves of this phase and surface, on short-axis planes or on the others. None stands for any."""
        return [
            curve
            for curve in self.curves
            if phase in (None, curve.phase)
            and surface in (None, curve.surface)
            and short in (None, self.planes[curve.plane].view == SHORT_AXIS)
        ]

    def at(self, phases: Collection[str]) -> "Contours":
        """With only what is drawn at these phases."""
        curves, valves = (tuple(c for c in group if c.phase in phases) for group in (self.curves, self.valves))
        return Contours(self.planes, curves, valves)

    def without(self, views: Collection[str]) -> "Contours":
        """With nothing drawn on the planes of these views."""
        curves, valves = (
            tuple(curve for curve in group if self.planes[curve.plane].view not in views)
            for group in (self.curves, self.valves)
        )
        return Contours(self.planes, curves, valves)

    def dropping(self, phase: str | None, surface: str | None) -> "Contours":
        """Without what is drawn of this surface at this phase. None stands for any."""
        curves, valves = (
            tuple(c for c in group if not (phase in (None, c.phase) and surface in (None, c.surface)))
            for group in (self.curves, self.valves)
        )
        return Contours(self.planes, curves, valves)

    def moved(self, rigid: np.ndarray) -> "Contours":
        """The contours after one rigid 4x4 matrix, or one for each plane."""
        poses = np.broadcast_to(rigid, (len(self.planes), 4, 4))
        curves, valves = (
            tuple(Contour(transform(poses[c.plane], c.points), c.surface, c.phase, c.plane) for c in group)
            for group in (self.curves, self.valves)
        )
        return Contours(tuple(p.moved(pose) for p, pose in zip(self.planes, poses, strict=True)), curves, valves)


def evenly(curve: np.ndarray, closed: bool, step_mm: float = 1.5) -> np.ndarray:
    """The curve with its points about `step_mm` apart."""
    path = np.concatenate([curve, curve[:1]]) if closed else np.ascontiguousarray(curve)
    count = max(8, round(np.linalg.norm(path[1:] - path[:-1], axis=1).sum() / step_mm))
    return along(path, np.arange(count) / (count if closed else count - 1))
