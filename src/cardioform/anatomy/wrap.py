"""A rough shell wrapped around an unordered cloud, by rolling a ball over its outside."""

import numba
import numpy as np
from scipy import ndimage
from scipy.spatial import ConvexHull

from cardioform.anatomy.rings import ring, shell_from_rings
from cardioform.anatomy.shell import SPOKES, volume_ml
from cardioform.errors import CardioformError

_IN_PLANE = np.zeros((3, 3, 3), bool)
_IN_PLANE[1] = ndimage.generate_binary_structure(2, 1)


def wrap(points: np.ndarray, cell: float, radius: float) -> np.ndarray:
    """The shell of a cloud that hangs below its opening at z = 0, found on a grid of `cell` with a ball of `radius`."""
    shell = _roll(points, cell, radius)
    # A ball that slips in through a slit wraps the wall alone. Then a larger one encloses far more.
    if volume_ml(shell) < 0.6 * ConvexHull(shell[1::5, ::4].reshape(-1, 3), qhull_options="QJ").volume / 1000:
        wider = _roll(points, 2 * cell, 3 * radius)
        if volume_ml(wider) > 1.5 * volume_ml(shell):
            return wider
    return shell


def _roll(points: np.ndarray, cell: float, radius: float) -> np.ndarray:
    margin = radius + 2 * cell
    low, high = points.min(axis=0) - margin, points.max(axis=0) + margin
    counts = np.ceil((np.array([high[0], high[1], 0]) - low) / cell).astype(int)
    low[2] = -(counts[2] - 0.75) * cell
    shape, radius = (counts[2], counts[0], counts[1]), radius / cell  # from here on: cells, with z first
    grid_points = ((points - low) / cell)[:, [2, 0, 1]]

    distance = _lowest_cone(grid_points, np.zeros(len(points)), radius + 1, shape)
    solid = _fill(distance < radius)
    # Each free cell beside the solid is the centre of a ball that holds no point. What no ball reaches is inside.
    beside = ndimage.binary_dilation(solid) & ~solid
    depth = _lowest_cone(np.argwhere(beside).astype(np.float64), distance[beside], radius + 2, shape)
    depth[~solid] = -radius

    outlines = (_outline(plane + 0.15, level) for level, plane in enumerate(depth))
    rings = [ring(outline) * cell + low for outline in outlines if len(outline)]
    if len(rings) < 3:
        raise CardioformError("The points do not form a cup-shaped surface: they are flat or scattered.")
    apex = rings[0].mean(axis=0)
    apex[2] = min(apex[2], points[:, 2].min())
    return shell_from_rings(np.stack([np.tile(apex, (SPOKES, 1)), *rings]))


def _fill(wall: np.ndarray) -> np.ndarray:
    """The wall, what it encloses in each level, and what lies straight above that, where the rim is uneven."""
    regions = ndimage.label(~wall, _IN_PLANE)[0]
    cavity = ~wall & (regions != regions[:, :1, :1])
    for level in range(1, len(wall)):
        cavity[level] |= cavity[level - 1] & ~wall[level]
    return wall | cavity


@numba.njit(cache=True)
def _outline(plane: np.ndarray, level: int) -> np.ndarray:
    """The longest zero contour (n, 3) among those that cross the row of the plane's peak. Its border is negative."""
    row = plane.argmax() // plane.shape[1]
    longest, path = np.empty((0, 3)), np.empty((4 * plane.size, 3))
    for column in range(1, plane.shape[1] - 1):
        if plane[row, column] > 0 >= plane[row, column + 1]:
            # Stand on an inside cell, face an outside one, and keep it to that side while walking round.
            i, j, di, dj, count = row, column, 0, 1, 0
            while count == 0 or i != row or j != column or dj != 1:
                share = plane[i, j] / (plane[i, j] - plane[i + di, j + dj])
                path[count, 0], path[count, 1], path[count, 2] = i + share * di, j + share * dj, level
                count += 1
                if plane[i - dj, j + di] <= 0:
                    di, dj = -dj, di
                elif plane[i - dj + di, j + di + dj] <= 0:
                    i, j = i - dj, j + di
                else:
                    i, j, di, dj = i - dj + di, j + di + dj, dj, -di
            if count > len(longest):
                longest = path[:count].copy()
    return longest


@numba.njit(cache=True, fastmath=True)
def _lowest_cone(centres: np.ndarray, radii: np.ndarray, reach: float, shape: tuple[int, int, int]) -> np.ndarray:
    """At each cell, the least of (distance to a centre - its radius) over centres within `reach`, else `reach`."""
    field = np.full(shape, reach)
    for n in range(len(centres)):
        a, b, c = centres[n, 0], centres[n, 1], centres[n, 2]
        for i in range(max(int(a - reach) + 1, 0), min(int(a + reach) + 1, shape[0])):
            for j in range(max(int(b - reach) + 1, 0), min(int(b + reach) + 1, shape[1])):
                across = (i - a) ** 2 + (j - b) ** 2
                if across < reach**2:
                    half = np.sqrt(reach**2 - across)
                    for k in range(max(int(c - half) + 1, 0), min(int(c + half) + 1, shape[2])):
                        field[i, j, k] = min(field[i, j, k], np.sqrt(across + (k - c) ** 2) - radii[n])
    return field
