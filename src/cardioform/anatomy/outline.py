"""The outline of a region in a plane of cells."""

import numba
import numpy as np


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
