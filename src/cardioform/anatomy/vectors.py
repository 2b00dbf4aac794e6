"""Vectors as tuples, which compiled loops keep in registers."""

import numba
import numpy as np

Vector = tuple[float, float, float]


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
