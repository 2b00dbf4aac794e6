"""Connectivity and geometry of tetrahedra and triangles, and vectors for compiled loops."""

import numba
import numpy as np

_OUTWARD = np.array([[1, 2, 3], [0, 3, 2], [0, 1, 3], [0, 2, 1]])  # the face opposite each corner
Vector = tuple[float, float, float]


@numba.njit(cache=True)
def incidence(cells: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The cells around each of `count` nodes: those of node i are `members[start[i]:start[i + 1]]`."""
    start = np.zeros(count + 2, np.int64)
    for node in cells.ravel():
        start[node + 2] += 1
    for node in range(count):
        start[node + 2] += start[node + 1]
    members = np.empty(cells.size, np.int32)
    for cell in range(len(cells)):
        for corner in range(cells.shape[1]):
            slot = cells[cell, corner] + 1
            members[start[slot]] = cell
            start[slot] += 1
    return start[:-1], members


def boundary(tets: np.ndarray, possible: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The outward faces that only one tetrahedron has, and that tetrahedron. Only `possible` nodes are searched."""
    faces, owners = _faces_among(tets, possible)
    single = _unpaired(
        faces, *incidence(np.minimum(np.minimum(faces[:, :1], faces[:, 1:2]), faces[:, 2:]), len(possible))
    )
    return faces[single], owners[single]


def area_vectors(nodes: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Each triangle's normal times its area."""
    a, b, c = nodes.take(faces.T, axis=0)
    return np.cross(b - a, c - a) / 2


def cell_means(values: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """The mean of a nodal field over each cell's corners."""
    total = values.take(cells[:, 0], axis=0)
    for corner in cells.T[1:]:
        total += values.take(corner, axis=0)
    return total / cells.shape[1]


def unit(vectors: np.ndarray) -> np.ndarray:
    """Vectors of shape (n, 3), scaled to length 1."""
    return vectors / np.sqrt(np.einsum("ij,ij->i", vectors, vectors) + 1e-30)[:, None]


@numba.njit(cache=True)
def _faces_among(tets: np.ndarray, possible: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    found, count = np.empty(4 * len(tets), np.int64), 0
    for tet in range(len(tets)):
        total = 0
        for corner in range(4):
            total += possible[tets[tet, corner]]
        if total >= 3:
            for corner in range(4):
                if total - possible[tets[tet, corner]] == 3:
                    found[count] = 4 * tet + corner
                    count += 1
    faces, owners = np.empty((count, 3), np.int32), np.empty(count, np.int32)
    for face in range(count):
        owners[face] = found[face] // 4
        for corner in range(3):
            faces[face, corner] = tets[owners[face], _OUTWARD[found[face] % 4, corner]]
    return faces, owners


@numba.njit(cache=True)
def _unpaired(faces: np.ndarray, start: np.ndarray, members: np.ndarray) -> np.ndarray:
    """Faces are grouped by their lowest node, so two are the same if their highest nodes and their sums agree."""
    single = np.ones(len(faces), np.bool_)
    keys = np.empty(len(faces), np.int64)
    for slot in range(len(faces)):
        a, b, c = faces[members[slot], 0], faces[members[slot], 1], faces[members[slot], 2]
        keys[slot] = (np.int64(max(a, b, c)) << 33) + a + b + c
    for node in range(len(start) - 1):
        for first in range(start[node], start[node + 1]):
            for second in range(start[node], first):
                if keys[first] == keys[second]:
                    single[members[first]] = single[members[second]] = False
    return single


@numba.njit(cache=True, fastmath=True)
def row(array: np.ndarray, index: int) -> Vector:
    return array[index, 0], array[index, 1], array[index, 2]


@numba.njit(cache=True, fastmath=True)
def between(points: np.ndarray, start: int, end: int) -> Vector:
    return points[end, 0] - points[start, 0], points[end, 1] - points[start, 1], points[end, 2] - points[start, 2]


@numba.njit(cache=True, fastmath=True)
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@numba.njit(cache=True, fastmath=True)
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]
