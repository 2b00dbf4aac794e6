"""From closed outlines to the evenly spaced rings of a shell."""

import numba
import numpy as np

from cardioform.anatomy.shell import RINGS, SPOKES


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
    loop = np.concatenate([outline, outline[:1]]).astype(np.float64)
    if loop[:-1, 0] @ loop[1:, 1] < loop[1:, 0] @ loop[:-1, 1]:
        loop = loop[::-1].copy()
    turn = np.arange(SPOKES) / SPOKES
    even = along(loop, turn)
    start = -np.angle((even[:, 0] + 1j * even[:, 1]) @ np.exp(-2j * np.pi * turn)) / (2 * np.pi) % 1
    return along(np.concatenate([loop, loop[1:]]), (start + turn) / 2)


def shell_from_rings(rings: np.ndarray) -> np.ndarray:
    """A shell from any number of rings (k, SPOKES, 3), apex first, by spacing RINGS points evenly along each spoke."""
    fractions = np.linspace(0, 1, RINGS)
    spokes = np.ascontiguousarray(rings.swapaxes(0, 1), np.float64)
    return np.stack([along(spoke, fractions) for spoke in spokes], axis=1)


def cut_spokes(rings: np.ndarray, above: np.ndarray) -> np.ndarray:
    """The shell of `rings`, with each spoke ended where its signed height `above` the new rim last turns positive."""
    count, spokes = len(rings), np.arange(SPOKES)
    last = np.clip(count - 1 - (above[::-1] < 0).argmax(axis=0), 0, count - 2)
    share = np.clip(-above[last, spokes] / np.maximum(above[last + 1, spokes] - above[last, spokes], 1e-9), 0, 1)
    rim = rings[last, spokes] + share[:, None] * (rings[last + 1, spokes] - rings[last, spokes])
    return shell_from_rings(np.where((np.arange(count)[:, None] <= last)[..., None], rings, rim))
