"""Threshold-free cluster enhancement on a surface (Smith and Nichols, NeuroImage 44(1), 2009).

A point scores the integral, over heights h from 0 to its own |t|, of h² times the square root of the area of the
cluster that holds it at h. The integral is exact: a cluster changes only at the heights of its points.
"""

from dataclasses import dataclass
from typing import Self

import numba
import numpy as np
from scipy.sparse import coo_array

_STEPS = 128


@dataclass(frozen=True, eq=False)
class Graph:
    """The neighbours of point i are `neighbours[starts[i]:starts[i + 1]]`."""

    starts: np.ndarray
    neighbours: np.ndarray
    areas: np.ndarray

    @classmethod
    def of(cls, edges: np.ndarray, areas: np.ndarray) -> Self:
        """From pairs of points (edge, 2), and each point's area."""
        both = np.concatenate([edges, edges[:, ::-1]])
        matrix = coo_array((np.ones(len(both)), both.T), (len(areas), len(areas))).tocsr()
        return cls(matrix.indptr.astype(np.uint32), matrix.indices.astype(np.uint32), areas.astype(np.float64))


def enhance(t: np.ndarray, graph: Graph) -> np.ndarray:
    """The scores of maps of t (map, point). Clusters of opposite sign never join, and NaN scores 0."""
    t = np.ascontiguousarray(np.where(np.isnan(t), 0, t), np.float32)
    # The bits of a positive float sort as it does. With the point's number below them, a plain sort gives the order.
    keys = np.abs(t).view(np.uint32).astype(np.uint64) << np.uint64(32) | np.arange(t.shape[1], dtype=np.uint64)
    keys.sort(axis=1)
    return _enhance(t, keys.astype(np.uint32), graph.starts, graph.neighbours, graph.areas)


def raise_to_largest(largest: np.ndarray, t: np.ndarray, graph: Graph) -> None:
    """Raise each of `largest` (map,) to its map's largest score. Most maps are ruled out by a bound, and not scored."""
    hopeful = _bounds(t, graph.areas) > largest
    largest[hopeful] = np.maximum(largest[hopeful], enhance(t[hopeful], graph).max(axis=1))


@numba.njit(cache=True, fastmath=True)
def _bounds(maps: np.ndarray, areas: np.ndarray) -> np.ndarray:
    """The score if all points of one sign were one cluster, with each height rounded up to a step."""
    bounds, of_step = np.zeros(len(maps)), np.empty((2, _STEPS + 1))
    for row in range(len(maps)):
        step = max(np.abs(maps[row]).max(), 1e-9) / _STEPS
        of_step[:] = 0
        for point, t in enumerate(maps[row]):
            of_step[int(t > 0), min(int(abs(t) / step), _STEPS)] += areas[point]
        for side in range(2):
            area, total = 0.0, 0.0
            for level in range(_STEPS, -1, -1):
                area += of_step[side, level]
                total += np.sqrt(area) * ((level + 1) ** 3 - level**3) * step**3 / 3
            bounds[row] = max(bounds[row], total)
    return bounds


@numba.njit(cache=True, fastmath=True)
def _enhance(
    maps: np.ndarray, orders: np.ndarray, starts: np.ndarray, neighbours: np.ndarray, areas: np.ndarray
) -> np.ndarray:
    """Points are added from the highest down. Each becomes the root of the clusters that it touches."""
    count, scores = maps.shape[1], np.empty(maps.shape, np.float32)
    parent, root = np.empty(count, np.uint32), np.empty(count, np.uint32)
    side, area, cube = np.empty(count, np.int8), np.empty(count), np.empty(count)
    for row in range(len(maps)):
        t, order, score = maps[row], orders[row], scores[row]
        side[:] = 0
        for rank in range(count - 1, -1, -1):
            point = order[rank]
            own, total = 1 if t[point] > 0 else -1, areas[point]
            parent[point], root[point] = point, point
            for edge in range(starts[point], starts[point + 1]):
                other = neighbours[edge]
                if side[other] == own:
                    above = root[other]
                    while above != other:
                        root[other] = point
                        other, above = above, root[above]
                    if other != point:
                        parent[other], root[other] = point, point
                        total += area[other]
            side[point], area[point], cube[point] = own, total, abs(np.float64(t[point])) ** 3 / 3
        for point in order:
            below = parent[point]
            if below == point:
                score[point] = np.sqrt(area[point]) * cube[point]
            else:
                score[point] = score[below] + np.sqrt(area[point]) * (cube[point] - cube[below])
    return scores
