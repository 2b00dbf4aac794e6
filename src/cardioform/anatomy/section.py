"""The curve in which a plane cuts a shell."""

import numba
import numpy as np

from cardioform.anatomy.shell import FACES

VIEW_DEGREES = {"4ch": -15.0, "2ch": 85.0}
"""The usual direction of each long-axis view about the LV's axis, from mid-septum towards the anterior wall."""


def section(shell: np.ndarray, origin: np.ndarray, normal: np.ndarray) -> tuple[np.ndarray, bool]:
    """The longest curve in which a plane cuts the shell, and whether it is a loop."""
    vertices = shell.reshape(-1, 3)
    return _walk(vertices, vertices @ normal - origin @ normal, FACES, _BEYOND)


def _neighbours() -> np.ndarray:
    """For each edge of each face, the face beyond it, or -1 at the rim."""
    edges = np.stack([FACES, np.roll(FACES, -1, axis=1)], axis=-1).reshape(-1, 2).tolist()
    owner = {(a, b): index // 3 for index, (a, b) in enumerate(edges)}
    return np.array([owner.get((b, a), -1) for a, b in edges]).reshape(-1, 3)


_BEYOND = _neighbours()


@numba.njit(cache=True)
def _walk(vertices: np.ndarray, above: np.ndarray, faces: np.ndarray, beyond: np.ndarray) -> tuple[np.ndarray, bool]:
    """Leave each cut face by the edge that rises through the plane. Curves that enter at the rim go first."""
    exits, from_rim = np.full(len(faces), -1), np.zeros(len(faces), np.bool_)
    for face in range(len(faces)):
        for edge in range(3):
            start, end = above[faces[face, edge]] > 0, above[faces[face, (edge + 1) % 3]] > 0
            if end and not start:
                exits[face] = edge
            elif start and not end:
                from_rim[face] = beyond[face, edge] < 0
    points, count, first, last, closed = np.empty((len(faces), 3)), 0, 0, 0, False
    for is_loop in (False, True):
        for seed in range(len(faces)):
            face, begun = seed, count
            while (is_loop or from_rim[seed]) and face >= 0 and exits[face] >= 0:
                edge, exits[face] = exits[face], -1
                a, b = faces[face, edge], faces[face, (edge + 1) % 3]
                for axis in range(3):
                    step = vertices[b, axis] - vertices[a, axis]
                    points[count, axis] = vertices[a, axis] + step * above[a] / (above[a] - above[b])
                face, count = beyond[face, edge], count + 1
            if count - begun > last - first:
                first, last, closed = begun, count, is_loop
    return points[first:last].copy(), closed
