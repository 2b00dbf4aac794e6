"""The ventricular wall as a signed distance field: offset, merged, repaired and cut at the base."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from cardioform.anatomy.frame import frame_from_landmarks, transform
from cardioform.anatomy.rings import area_vector
from cardioform.anatomy.tetmesh import Surface
from cardioform.errors import CardioformError
from cardioform.meshing.distance import Grid

RV_WALL_MM = 3.0
_EXTENT_MM = (20, 250)
_SPACES = np.array([Surface.EPI, Surface.LV_ENDO, Surface.RV_ENDO], np.uint8)


@dataclass(frozen=True, eq=False)
class Wall:
    """Fields in the base frame, where the wall lies below the plane z = 0."""

    frame: np.ndarray
    """The 4x4 matrix from the base frame to the heart frame."""
    grid: Grid
    depth: np.ndarray
    """The distance into the wall, which goes on above the plane."""
    spaces: list[np.ndarray]
    """The distance into the outside, the LV's cavity and any RV's."""
    measures: dict[str, float]

    def surface_at(self, points: np.ndarray) -> np.ndarray:
        """The `Surface` that each point on the wall's boundary belongs to, the base aside."""
        return _SPACES[np.argmax([self.grid.sample(space, points) for space in self.spaces], axis=0)]


def build_wall(
    shells: Mapping[str, np.ndarray],
    thinnest_mm: float,
    rounding_mm: float,
    lower_mm: float = 0.0,
    rv_wall_mm: float | None = None,
) -> Wall:
    """The wall of the shells lv_endo, lv_epi and, if given, rv_endo.

    No wall is thinner than `thinnest_mm`, and any gap that a ball of radius `rounding_mm` cannot enter is filled.
    The basal plane lies `lower_mm` below the lowest point of the LV's rims. The RV's free wall is `rv_wall_mm`
    thick, or else as thin as allowed.
    """
    extent = np.ptp(np.reshape([*shells.values()], (-1, 3)), axis=0)
    if not _EXTENT_MM[0] <= extent.min() <= extent.max() <= _EXTENT_MM[1]:
        raise CardioformError(
            f"Expected a heart {_EXTENT_MM[0]} to {_EXTENT_MM[1]} mm across, got "
            f"{' by '.join(f'{side:.0f}' for side in extent)}. Check that the points are in millimetres."
        )
    frame = _base_frame(np.stack([shells["lv_endo"][-1], shells["lv_epi"][-1]]), lower_mm)
    shells = {name: transform(np.linalg.inv(frame), shell) for name, shell in shells.items()}
    asked_mm, rv_wall_mm = rv_wall_mm or RV_WALL_MM, rv_wall_mm or thinnest_mm
    step = min(thinnest_mm, rv_wall_mm) / RV_WALL_MM
    grid = _grid(np.stack([*shells.values()]), step, max(thinnest_mm, rv_wall_mm) + rounding_mm)
    near = rounding_mm + grid.step
    lv = grid.distance(_extended(shells["lv_endo"], grid), thinnest_mm + near)
    epi = grid.distance(_extended(shells["lv_epi"], grid), near)

    given = np.minimum(np.minimum(lv, -epi), _below_rim(shells["lv_epi"], grid))
    if np.count_nonzero((lv < 0) & (epi > 0) & (grid.axis(2) < 0)) > 0.2 * np.count_nonzero(lv < 0):
        raise CardioformError("This is no heart: over a fifth of the LV's cavity lies outside its epicardium.")
    outside = np.minimum(epi, lv - thinnest_mm)
    spaces, rv_extended_mm = [outside, -lv], 0.0
    if "rv_endo" in shells:
        rv = grid.distance(_extended(shells["rv_endo"], grid), max(rv_wall_mm, RV_WALL_MM) + near)
        rv_extended_mm = max(-float(shells["rv_endo"][-1, :, 2].mean()), 0)
        _check_rv(rv, epi)
        spaces = [np.minimum(outside, rv - rv_wall_mm), -lv, np.minimum(outside, -rv)]
        free_wall = np.minimum(np.minimum(rv, asked_mm - rv), epi + grid.step)
        given = np.maximum(given, np.minimum(free_wall, _below_rim(shells["rv_endo"], grid)))

    empty = spaces[0].copy()
    for space in spaces[1:]:
        np.maximum(empty, space, out=empty)
    below = int((grid.axis(2) < 0).sum())
    depth = -grid.opened(empty, _without_pockets(empty >= rounding_mm, spaces, below), rounding_mm)
    volume = grid.volume_ml(depth[..., :below])
    measures = {
        "wall_ml": volume,
        "repair_added_ml": max(volume - grid.volume_ml(given[..., :below]), 0),
        "cut_removed_ml": grid.volume_ml(given[..., below:]),
        "rv_extended_mm": rv_extended_mm,
    }
    return Wall(frame, grid, depth, spaces, measures)


def _base_frame(rims: np.ndarray, lower_mm: float) -> np.ndarray:
    normal = area_vector(rims[0]) + area_vector(rims[1])
    normal /= np.linalg.norm(normal)
    return frame_from_landmarks(normal * ((rims @ normal).min() - lower_mm), normal, np.array([1.0, 0, 0]))


def _grid(shells: np.ndarray, step: float, margin: float) -> Grid:
    """A grid around the shells, in which z = 0 lies midway between two layers."""
    points = shells.reshape(-1, 3)
    # Irrational offsets keep the columns off the edges of idealised shapes.
    low = np.floor((points.min(axis=0) - margin) / step) - [np.sqrt(0.5), np.sqrt(0.3), 0.5]
    high = (points.max(axis=0) + margin * np.array([1, 1, 0])) / step + 2
    return Grid(low * step, step, tuple(np.ceil(high - low).astype(int)))


def _extended(shell: np.ndarray, grid: Grid) -> np.ndarray:
    """The shell, continued straight up from its rim and out of the grid."""
    rise = np.arange(3, grid.axis(2)[-1] - shell[-1, :, 2].min() + 6, 3)
    return np.concatenate([shell, shell[-1] + rise[:, None, None] * [0, 0, 1]])


def _below_rim(shell: np.ndarray, grid: Grid) -> np.ndarray:
    """The height of the rim's plane above each grid point."""
    rim = shell[-1]
    a, b, c = np.linalg.lstsq(np.column_stack([rim[:, :2], np.ones(len(rim))]), rim[:, 2])[0].tolist()
    return (a * grid.axis(0)[:, None] + b * grid.axis(1) + c)[..., None] - grid.axis(2)


def _check_rv(rv: np.ndarray, epi: np.ndarray) -> None:
    if np.count_nonzero((rv < 0) & (epi < 0)) > 0.5 * np.count_nonzero(rv < 0):
        raise CardioformError("This is no heart: most of the RV lies inside the LV. Check the order of the surfaces.")
    if not ((rv < RV_WALL_MM) & (epi < 0)).any():
        raise CardioformError(f"This is no heart: the RV is nowhere within {RV_WALL_MM:g} mm of the LV.")


def _without_pockets(empty: np.ndarray, spaces: list[np.ndarray], below: int) -> np.ndarray:
    """Of what is `empty` under the basal plane, only the piece of each space that opens widest on that plane."""
    labels, count = ndimage.label(empty[..., : below + 1])
    kept = [np.bincount(labels[..., -1][space[..., below] > 0], minlength=2)[1:].argmax() + 1 for space in spaces]
    for pocket in np.setdiff1d(np.arange(1, count + 1), kept):
        empty[..., : below + 1] &= labels != pocket
        empty[..., below + 1 :] &= labels[..., -1:] != pocket
    return empty
