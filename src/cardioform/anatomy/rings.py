"""Closed outlines: finding one in a plane of cells, and spacing them evenly as the rings of a shell."""

import numba
import numpy as np

from cardioform.anatomy.shell import RINGS, SPOKES

_AROUND, _UP = np.arange(SPOKES) / SPOKES, np.linspace(0, 1, RINGS)
_HARMONIC = np.exp(-2j * np.pi * _AROUND)


@numba.njit(cache=True)
def along(curve: np.ndarray, fractions: np.ndarray) -> np.ndarray:
    """Points at ascending `fractions` of the length of a polyline."""
    length = np.zeros(len(curve))
    for i in range(1, len(curve)):
        squared = 0.0
        for axis in range(curve.shape[1]):
            squared += (curve[i, axis] - curve[i - 1, axis]) ** 2
        length[i] = length[i - 1] + np.sqrt(squared)
    points, i = np.empty((len(fractions), curve.shape[1])), 1
    for point in range(len(fractions)):
        target = fractions[point] * length[-1]
        while i < len(curve) - 1 and length[i] < target:
            i += 1
        share = (target - length[i - 1]) / max(length[i] - length[i - 1], 1e-12)
        for axis in range(curve.shape[1]):
            points[point, axis] = curve[i - 1, axis] + share * (curve[i, axis] - curve[i - 1, axis])
    return points


def ring(outline: np.ndarray) -> np.ndarray:
    """SPOKES evenly spaced points, anticlockwise in x and y, on a closed outline of shape (n, 2) or (n, 3).

    The start is where the outline's first harmonic points to +x, which varies smoothly with the shape, even for the
    RV's crescent. Rings of neighbouring slices, and of different hearts, therefore correspond.
    """
    return _ring(np.ascontiguousarray(outline, np.float64))


def shell_from_rings(rings: np.ndarray) -> np.ndarray:
    """A shell from any number of rings (k, SPOKES, 3), apex first, by spacing RINGS points evenly along each spoke."""
    return _respaced(np.ascontiguousarray(rings.swapaxes(0, 1), np.float64), _UP).swapaxes(0, 1).copy()


def cut_spokes(rings: np.ndarray, above: np.ndarray) -> np.ndarray:
    """The shell of `rings`, with each spoke ended where its signed height `above` the new rim last turns positive."""
    count, spokes = len(rings), np.arange(SPOKES)
    last = np.clip(count - 1 - (above[::-1] < 0).argmax(axis=0), 0, count - 2)
    share = np.clip(-above[last, spokes] / np.maximum(above[last + 1, spokes] - above[last, spokes], 1e-9), 0, 1)
    rim = rings[last, spokes] + share[:, None] * (rings[last + 1, spokes] - rings[last, spokes])
    return shell_from_rings(np.where((np.arange(count)[:, None] <= last)[..., None], rings, rim))


@numba.njit(cache=True)
def _ring(outline: np.ndarray) -> np.ndarray:
    count, area = len(outline), 0.0
    for i in range(count):
        area += outline[i - 1, 0] * outline[i, 1] - outline[i, 0] * outline[i - 1, 1]
    twice = np.empty((2 * count + 1, outline.shape[1]))
    for i in range(len(twice)):
        for axis in range(outline.shape[1]):
            twice[i, axis] = outline[(-i if area < 0 else i) % count, axis]
    even, harmonic, fractions = along(twice[: count + 1], _AROUND.copy()), 0j, np.empty(SPOKES)
    for spoke in range(SPOKES):
        harmonic += complex(even[spoke, 0], even[spoke, 1]) * _HARMONIC[spoke]
    start = -np.arctan2(harmonic.imag, harmonic.real) / (2 * np.pi) % 1
    for spoke in range(SPOKES):
        fractions[spoke] = (start + _AROUND[spoke]) / 2
    return along(twice, fractions)


@numba.njit(cache=True)
def _respaced(curves: np.ndarray, fractions: np.ndarray) -> np.ndarray:
    points = np.empty((len(curves), len(fractions), 3))
    for n in range(len(curves)):
        spaced = along(curves[n], fractions)
        for i in range(len(fractions)):
            for axis in range(3):
                points[n, i, axis] = spaced[i, axis]
    return points


def area_vector(loop: np.ndarray) -> np.ndarray:
    """The normal of a flat loop (n, 3), with its area in mm² as length."""
    offsets = loop - loop[0]
    moments = offsets[:-1].T @ offsets[1:]
    return (moments - moments.T)[[1, 2, 0], [2, 0, 1]] / 2


def area_mm2(loop: np.ndarray) -> float:
    return float(np.linalg.norm(area_vector(loop)))


@numba.njit(cache=True)
def outline(plane: np.ndarray, level: int) -> np.ndarray:
    """The longest zero contour (n, 3) among those that cross the row of the plane's peak. Its border is negative.

    The points are cell indices, with `level` as the third.
    """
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
