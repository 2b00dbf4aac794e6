"""The potentials of a uniform double layer that travels with the wave front, in an unbounded conductor."""

import numpy as np
from scipy import ndimage

from cardioform.anatomy.elements import area_vectors

STRENGTH_MV = 40.0
"""The jump in potential across the wave front."""
UPSTROKE_MS = 1.0
"""The SD of the Gaussian over which each node's voltage rises."""


def node_weights(nodes: np.ndarray, faces: np.ndarray, electrodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The nodes of a closed boundary, and the millivolts (electrode, node) that each adds when it is activated.

    The front and the activated part of the boundary enclose a volume, so their solid angles cancel at any electrode.
    The boundary's nodes therefore stand for the whole wall.
    """
    used = np.flatnonzero(np.bincount(faces.ravel()))
    areas = np.stack([np.bincount(faces.ravel(), np.repeat(a, 3))[used] for a in area_vectors(nodes, faces).T]) / 3
    away = nodes[used].T - electrodes[:, :, None]
    squared = np.einsum("eij,eij->ej", away, away)
    return used, STRENGTH_MV / (4 * np.pi) * np.einsum("eij,ij->ej", away, areas) / (squared * np.sqrt(squared))


def potentials_mv(weights: np.ndarray, activation_ms: np.ndarray, end_ms: float) -> np.ndarray:
    """Each electrode's potential at every millisecond, from 0 until just after `end_ms`, the last activation."""
    # A node activated between two half milliseconds counts in part at the sample between them.
    late, sample = np.modf(activation_ms + 0.5)
    sample = sample.astype(int)
    count = int(end_ms + 3 * UPSTROKE_MS) + 2
    steps = [np.bincount(sample, w - w * late, count) + np.bincount(sample + 1, w * late, count) for w in weights]
    return ndimage.gaussian_filter1d(np.cumsum(steps, axis=1), UPSTROKE_MS, axis=1, mode="nearest")
