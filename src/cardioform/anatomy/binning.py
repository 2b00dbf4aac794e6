"""Thinning a cloud to one point for each cell of a grid."""

import numpy as np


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
