"""Where an unordered cloud is open, found on a copy that is thinned to a grid."""

import numpy as np
from scipy import ndimage
from scipy.spatial import ConvexHull, QhullError

from cardioform.anatomy.neighbours import nearest
from cardioform.anatomy.rings import cut_spokes
from cardioform.anatomy.shell import RINGS, SPOKES
from cardioform.errors import CardioformError


def opening_normal(points: np.ndarray, cell: float) -> np.ndarray:
    """The unit normal of the opening: of the convex hull's upper facets, those that are large and span empty space."""
    tops = highest(points, cell)
    tops = tops[tops[:, 2] > 0.6 * points[:, 2].min() + 0.4 * points[:, 2].max()]
    try:
        hull = ConvexHull(np.vstack([tops, points[points[:, 2].argmin()]]))
    except QhullError as error:
        raise CardioformError("The points do not form a cup-shaped surface: they lie in a plane.") from error
    facing = hull.equations[:, 2] > 0.5
    if not facing.any():
        return np.array([0.0, 0, 1])
    corners, (normals, offsets) = hull.points[hull.simplices[facing]], np.hsplit(hull.equations[facing], [3])
    area = np.linalg.norm(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]), axis=1)
    weight = area * nearest(tops, corners.mean(axis=1))[0] ** 2 * (normals[:, 2] - 0.5)
    # A facet that bridges the RV's hollow side is large and empty too, but touches few points.
    touched = (tops @ normals.T + offsets.T > -cell).sum(axis=0)
    weight *= touched**3.0
    alike = normals @ normals.T > np.cos(np.radians(10))
    normal = (alike[(alike @ weight).argmax()] * weight) @ normals + [0, 0, 1e-9]
    return normal / np.linalg.norm(normal)


def end_at_rim(shell: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The shell with each spoke cut or lengthened to where the points end. The opening is near z = 0."""
    points = points[points[:, 2] > shell[0, 0, 2] * 0.4]
    spoke = nearest(shell[RINGS // 2 :].reshape(-1, 3), points)[1] % SPOKES
    top = np.full(SPOKES, -np.inf)
    np.maximum.at(top, spoke, points[:, 2])
    found = np.isfinite(top)
    top = np.interp(np.arange(SPOKES), np.flatnonzero(found), top[found], period=SPOKES)

    # A plane, plus as much unevenness as the gaps between points cannot explain.
    plane = np.column_stack([shell[-1, :, :2], np.ones(SPOKES)])
    flat = plane @ np.linalg.lstsq(plane, top)[0]
    uneven = ndimage.gaussian_filter1d(top - flat, 1.5, mode="wrap")
    chance = 0.4 * np.var(top - flat - uneven)
    height = flat + uneven * max(0, 1 - 2 * chance / (np.var(uneven) + 1e-12))
    # The highest points fall short of the edge. The count of points grows linearly with depth, from zero at the edge.
    above = np.sort(points[:, 2] - height[spoke])[::-1]
    rank = min(SPOKES, len(above) // 4)
    height = height + 2 * above[rank] - above[2 * rank]

    longer = np.concatenate([shell, [shell[-1] - [0, 0, shell[0, 0, 2]]]])
    return cut_spokes(longer, longer[..., 2] - height)


def highest(points: np.ndarray, cell: float) -> np.ndarray:
    """The highest point over each square of side `cell`."""
    square = _cell_numbers(points[:, :2], cell)
    top, winner = np.full(square.max() + 1, -np.inf), np.full(square.max() + 1, -1)
    np.maximum.at(top, square, points[:, 2])
    level = np.flatnonzero(points[:, 2] == top[square])
    winner[square[level]] = level
    return points[winner[winner >= 0]]


def _cell_numbers(points: np.ndarray, cell: float) -> np.ndarray:
    """The number of each point's cell, in a grid that just holds them all."""
    cells = np.floor(points.T / cell).astype(np.int64)
    cells -= cells.min(axis=1, keepdims=True)
    return np.ravel_multi_index(tuple(cells), cells.max(axis=1) + 1)


def pooled(points: np.ndarray, cell: float) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the count of the points in each occupied cell."""
    index = _cell_numbers(points, cell)
    counts = np.bincount(index)
    occupied = np.flatnonzero(counts > 0)
    return (np.stack([np.bincount(index, axis)[occupied] for axis in points.T]) / counts[occupied]).T, counts[occupied]
