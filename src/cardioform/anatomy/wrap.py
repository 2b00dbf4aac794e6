"""A rough shell wrapped around an unordered cloud, by rolling a ball over its outside."""

import numba
import numpy as np
from contourpy import contour_generator
from scipy import ndimage

from cardioform.anatomy.rings import ring, shell_from_rings
from cardioform.anatomy.shell import SPOKES
from cardioform.errors import CardioformError

_IN_PLANE = np.zeros((3, 3, 3), bool)
_IN_PLANE[1] = ndimage.generate_binary_structure(2, 1)


def wrap(points: np.ndarray, cell: float, radius: float) -> np.ndarray:
    """The shell of a cloud that hangs below its opening at z = 0, found on a grid of `cell` with a ball of `radius`."""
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

    rings = []
    for level, plane in enumerate(depth):
        if outlines := contour_generator(z=plane.T, line_type="Separate").lines(-0.15):
            xy = ring(max(outlines, key=len)[:-1])
            rings.append(np.column_stack([xy, np.full(SPOKES, level)]) * cell + low)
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
