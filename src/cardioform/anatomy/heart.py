"""The Heart: unordered surface points at each phase, in the heart frame."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from cardioform.digest import digest
from cardioform.errors import CardioformError

PHASES = ("ED", "ES")
SURFACES = ("lv_endo", "lv_epi", "rv_endo")
POINTS = 12_000
MEASURES = ("lv_edv_ml", "lv_esv_ml", "lv_ef_pct", "rv_edv_ml", "rv_esv_ml", "rv_ef_pct", "lv_mass_g")


def key_phases(phases: Sequence[str]) -> tuple[str, ...]:
    """ED and ES, as far as they are among these phases, or else the first."""
    return tuple(phase for phase in PHASES if phase in phases) or tuple(phases[:1])


@dataclass(frozen=True, eq=False)
class Heart:
    """Float32 millimetres of shape (phase, surface, n, 3), unordered and even by area.

    `to_source` is the 4x4 matrix from the heart frame to the input's own world coordinates.
    """

    points: np.ndarray
    phases: tuple[str, ...]
    surfaces: tuple[str, ...]
    to_source: np.ndarray

    def __post_init__(self) -> None:
        object.__setattr__(self, "points", np.ascontiguousarray(self.points, np.float32))
        object.__setattr__(self, "phases", tuple(map(str, self.phases)))
        object.__setattr__(self, "surfaces", tuple(map(str, self.surfaces)))
        object.__setattr__(self, "to_source", np.asarray(self.to_source, np.float64))
        shape, lead = self.points.shape, (len(self.phases), len(self.surfaces))
        if len(shape) != 4 or shape[:2] != lead or shape[3] != 3 or 0 in shape:
            raise CardioformError(f"Expected points of shape ({lead[0]}, {lead[1]}, n, 3), got {shape}.")
        if (len(set(self.phases)), len(set(self.surfaces))) != lead:
            raise CardioformError(f"Expected distinct names, got phases {self.phases} and surfaces {self.surfaces}.")
        if not np.isfinite(self.points).all():
            raise CardioformError("Expected finite points, got NaN or infinity.")
        if self.to_source.shape != (4, 4) or not np.isfinite(self.to_source).all():
            raise CardioformError(f"Expected a finite 4x4 to_source, got shape {self.to_source.shape}.")

    def cloud(self, phase: str, surface: str) -> np.ndarray:
        """The (n, 3) points of one surface at one phase."""
        return self.points[_position(phase, self.phases), _position(surface, self.surfaces)]

    def select(self, phases: Sequence[str] | None = None, surfaces: Sequence[str] | None = None) -> "Heart":
        """A heart with only these phases and surfaces, in this order."""
        phases, surfaces = tuple(phases or self.phases), tuple(surfaces or self.surfaces)
        rows = [_position(phase, self.phases) for phase in phases]
        columns = [_position(surface, self.surfaces) for surface in surfaces]
        return replace(self, points=self.points[np.ix_(rows, columns)], phases=phases, surfaces=surfaces)

    def content_hash(self) -> str:
        """A hash of the points that does not depend on their order."""
        return digest(np.sort(self.points, axis=2).tobytes())


def _position(name: str, names: tuple[str, ...]) -> int:
    if name not in names:
        raise CardioformError(f"Expected a heart with {name}, got one with only {', '.join(names)}.")
    return names.index(name)
