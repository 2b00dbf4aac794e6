"""Nearest neighbours between clouds."""

import numpy as np


def nearest(points: np.ndarray, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each of `queries` (m, 3), the distance to the nearest of `points` (n, 3), and that point's index."""
    try:
        from pykdtree.kdtree import KDTree
    except ImportError:  # training from a packed file must work on a bare GPU machine
        from scipy.spatial import KDTree  # type: ignore[no-redef]

    distance, index = KDTree(np.ascontiguousarray(points, np.float32)).query(np.ascontiguousarray(queries, np.float32))
    return distance, index.astype(np.int64)


def chamfer_mm(a: np.ndarray, b: np.ndarray) -> float:
    """The unsquared distance to the nearest point of the other cloud, averaged over both directions."""
    return float(nearest(a, b)[0].mean() + nearest(b, a)[0].mean()) / 2
