"""The Heart: unordered surface points at each phase, in the heart frame."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cardioform.anatomy.phases import Phase
from cardioform.anatomy.plottable import Plottable
from cardioform.digest import digest
from cardioform.errors import CardioformError

SURFACES = ("lv_endo", "lv_epi", "rv_endo")
POINTS = 12_000  # on each surface, as in the papers
Clouds = dict[tuple[str, str], np.ndarray]
"""Points (n, 3) on whole surfaces, in millimetres, by phase and surface."""


class PhasesAndSurfaces(Plottable):
    """What has an array whose first two axes are named."""

    phases: tuple[str, ...]
    surfaces: tuple[str, ...]
    _absent: np.ndarray

    def _check(self, array: np.ndarray, rest: tuple[int | str, ...]) -> None:
        """`rest` is the shape of the further axes, where a letter stands for any length."""
        object.__setattr__(self, "phases", tuple(map(Phase.of, self.phases)))
        object.__setattr__(self, "surfaces", tuple(map(str, self.surfaces)))
        wanted = (len(self.phases), len(self.surfaces), *rest)
        fits = (side == own or isinstance(own, str) for side, own in zip(array.shape, wanted, strict=True))
        if array.ndim != len(wanted) or not array.size or not all(fits):
            raise CardioformError(f"Expected points of shape ({', '.join(map(str, wanted))}), got {array.shape}.")
        if (len(set(self.phases)), len(set(self.surfaces))) != wanted[:2]:
            raise CardioformError(f"Expected distinct names, got phases {self.phases} and surfaces {self.surfaces}.")
        flat = array.reshape(*array.shape[:2], -1)
        absent = np.isnan(flat[..., 0])
        if absent.all() or not (
            np.isfinite(flat[~absent] if absent.any() else flat).all() and np.isnan(flat[absent]).all()
        ):
            raise CardioformError("Expected finite points, got NaN or infinity.")
        object.__setattr__(self, "_absent", absent)

    def phase(self, name: str) -> Phase:
        """The phase that answers to this name, with its frame and time."""
        for phase in map(Phase.of, self.phases):
            if name in phase.names:
                return phase
        raise CardioformError(f"Expected a heart with {name}, got one with only {', '.join(self.phases)}.")

    def has(self, phase: str, surface: str) -> bool:
        """Whether this surface was drawn at this phase."""
        known = surface in self.surfaces and any(phase in Phase.of(own).names for own in self.phases)
        return known and not self._absent[self.phases.index(self.phase(phase)), self.surfaces.index(surface)]

    def position(self, phase: str, surface: str) -> tuple[int, int]:
        if surface not in self.surfaces:
            raise CardioformError(f"Expected a heart with {surface}, got one with only {', '.join(self.surfaces)}.")
        place = self.phases.index(self.phase(phase)), self.surfaces.index(surface)
        if self._absent[place]:
            raise CardioformError(f"Expected a heart with {surface} at {phase}, where this one has none.")
        return place

    def _part(
        self, array: np.ndarray, phases: Sequence[str] | None, surfaces: Sequence[str] | None
    ) -> tuple[np.ndarray, tuple[str, ...], tuple[str, ...]]:
        """Surfaces that are asked for by name must be there at each phase."""
        phases = tuple(phases or self.phases)
        if surfaces:
            part = np.array([[array[self.position(phase, surface)] for surface in surfaces] for phase in phases])
        else:
            part = array[[self.phases.index(self.phase(name)) for name in phases]]
        return part, tuple(self.phase(name).called(name) for name in phases), tuple(surfaces or self.surfaces)


@dataclass(frozen=True, eq=False)
class Heart(PhasesAndSurfaces):
    """A heart as unordered points, spread evenly by area, in the heart frame.

    Attributes:
        points: Float32 millimetres of shape (phase, surface, n, 3). A surface that one phase lacks is NaN there.
        phases: Such as `ED` and `ES`. Each is a `Phase`, which knows its frame and time.
        surfaces: Any of `lv_endo`, `lv_epi` and `rv_endo`.
        to_source: The 4x4 matrix from the heart frame to the input's own world coordinates.
    """

    points: np.ndarray
    phases: tuple[str, ...]
    surfaces: tuple[str, ...]
    to_source: np.ndarray

    def __post_init__(self) -> None:
        object.__setattr__(self, "points", np.ascontiguousarray(self.points, np.float32))
        object.__setattr__(self, "to_source", np.asarray(self.to_source, np.float64))
        self._check(self.points, ("n", 3))
        if self.to_source.shape != (4, 4) or not np.isfinite(self.to_source).all():
            raise CardioformError(f"Expected a finite 4x4 to_source, got shape {self.to_source.shape}.")

    def cloud(self, phase: str, surface: str) -> np.ndarray:
        """The (n, 3) points of one surface at one phase."""
        return self.points[self.position(phase, surface)]

    def select(self, phases: Sequence[str] | None = None, surfaces: Sequence[str] | None = None) -> "Heart":
        """A heart with only these phases and surfaces, in this order."""
        return Heart(*self._part(self.points, phases, surfaces), self.to_source)

    def content_hash(self) -> str:
        """A hash of the points that does not depend on their order."""
        return digest(np.sort(self.points, axis=2).tobytes())
