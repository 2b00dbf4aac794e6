"""The Laplacian eigenmap (Belkin and Niyogi, Neural Computation 15(6), 2003) of a cohort's codes."""

import numpy as np
from scipy.spatial import KDTree

FEWEST, _MOST = 10, 3000  # subjects that make a map
_LOOSE_LINK = 0.01
"""The share of each subject's ties that is spread over everyone, so that far-apart clusters stay on one map."""


class Eigenmap:
    """A map of up to 3,000 of `codes`, on which any code can be placed."""

    def __init__(self, codes: np.ndarray) -> None:
        from sklearn.manifold import spectral_embedding

        codes = codes[:: -(-len(codes) // _MOST)]
        count, self._tree = len(codes), KDTree(codes)
        self._neighbours = int(np.clip(count // 8, 5, 30))
        near, weights = self._ties(codes)
        ties = np.zeros((count, count))
        np.put_along_axis(ties, near, weights, axis=1)
        axes = spectral_embedding((ties + ties.T) / 2 + _LOOSE_LINK / count, n_components=2, random_state=0)
        self._places = axes / axes.std(axis=0) * np.sign((axes**3).sum(axis=0))

    def place(self, codes: np.ndarray) -> np.ndarray:
        """Places (subject, 2), each a weighted mean of its neighbours' (Nyström's extension). The map does not move."""
        near, weights = self._ties(codes)
        return np.einsum("sn,snd->sd", weights, self._places[near])

    def _ties(self, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        distance, near = self._tree.query(codes, self._neighbours)
        weights = np.exp(-2 * (distance / (distance[:, -1:] + 1e-12)) ** 2)
        return near, weights / weights.sum(axis=1, keepdims=True)


def salient(places: np.ndarray, count: int = 6) -> list[int]:
    """Rows spread over the map: each is the furthest from its centre and from those before."""
    gap, chosen = np.linalg.norm(places - places.mean(axis=0), axis=1), list[int]()
    for _ in range(count):
        chosen.append(int(gap.argmax()))
        gap = np.minimum(gap, np.linalg.norm(places - places[chosen[-1]], axis=1))
    return list(dict.fromkeys(chosen))
