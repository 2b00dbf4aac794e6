"""Rule-based fibres."""

import numba
import numpy as np

from cardioform.anatomy.elements import cross, dot

HELIX_DEG = 60.0
"""The helix angle at the endocardium. It falls linearly to the opposite at the far side of the wall."""


def fibres(
    tets: np.ndarray, transmural: np.ndarray, outward: np.ndarray, long_axis: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each element's fibre and sheet directions, from the nodes' depths and their directions through the wall.

    The sheet direction crosses the wall. A helix angle of 0 runs anticlockwise as seen from the base, and a positive
    one climbs towards the base, as a right-handed screw does.
    """
    helix = np.radians(HELIX_DEG * (1 - 2 * transmural))
    return _orient(tets, np.column_stack([outward, np.cos(helix), np.sin(helix)]).astype(np.float32), tuple(long_axis))


@numba.njit(cache=True, fastmath=True, error_model="numpy")
def _orient(tets: np.ndarray, nodal: np.ndarray, axis: tuple[float, float, float]) -> tuple[np.ndarray, np.ndarray]:
    fibre, sheet = np.empty((2, len(tets), 3), np.float32)
    for tet in range(len(tets)):
        x = y = z = cosine = sine = 0.0
        for corner in range(4):
            node = tets[tet, corner]
            x, y, z = x + nodal[node, 0], y + nodal[node, 1], z + nodal[node, 2]
            cosine, sine = cosine + nodal[node, 3], sine + nodal[node, 4]
        # The nudge gives a direction to an element at the very apex.
        x += 1e-6
        scale = 1 / np.sqrt(x * x + y * y + z * z)
        across = (x * scale, y * scale, z * scale)
        around = cross(axis, across)
        up = cross(across, around)
        scale = 1 / np.sqrt(dot(around, around) * (cosine**2 + sine**2))
        for i in range(3):
            fibre[tet, i], sheet[tet, i] = (cosine * around[i] + sine * up[i]) * scale, across[i]
    return fibre, sheet
