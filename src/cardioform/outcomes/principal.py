"""The features of the `pca` method: principal components of the training subjects' surfaces."""

from collections.abc import Callable
from functools import cache

import numpy as np
import pandas as pd

from cardioform.anatomy.shell import area_shares
from cardioform.outcomes.hearts import Hearts

_MODES = 16
_AT_ONCE = 2000
"""The most hearts that are held as one matrix. The modes come from no more, evenly spaced through the training set."""
_COARSE = np.s_[:, :, 3::4, ::4]


def principal_components(hearts: Hearts) -> Callable[[pd.DataFrame], Callable[[pd.DataFrame], pd.DataFrame]]:
    """From the training subjects' rows to a function that gives any subjects' scores."""

    @cache
    def coarse(subject: str) -> np.ndarray:
        return hearts.shells(subject)[_COARSE].astype(np.float16).ravel()

    def stack(subjects: pd.Index) -> np.ndarray:
        return np.array(list(map(coarse, subjects)), np.float32)

    def fit(training: pd.DataFrame) -> Callable[[pd.DataFrame], pd.DataFrame]:
        typical = np.mean([hearts.shells(subject) for subject in training.index[:8]], axis=0)
        shares = area_shares(typical)[_COARSE]
        weight = np.sqrt(shares / shares.sum(axis=(2, 3), keepdims=True)).repeat(3)
        sample = stack(training.index[:: -(-len(training) // _AT_ONCE)])
        sample = (sample - sample.mean(axis=0)) * weight
        modes = _modes(sample, min(_MODES, len(sample) - 1)) * weight
        names = [f"pc{number:02}" for number in range(1, len(modes) + 1)]

        def scores(rows: pd.DataFrame) -> pd.DataFrame:
            parts = [stack(rows.index[n : n + _AT_ONCE]) @ modes.T for n in range(0, len(rows), _AT_ONCE)]
            return pd.DataFrame(np.concatenate(parts), rows.index, names)

        return scores

    return fit


def _modes(centred: np.ndarray, count: int) -> np.ndarray:
    """By subspace iteration from a random start (Halko et al., SIAM Review 53(2), 2011)."""
    basis = np.random.default_rng(0).standard_normal((centred.shape[1], min(count + 10, len(centred))), np.float32)
    for _ in range(3):
        basis = np.linalg.qr(centred.T @ (centred @ basis))[0]
    return np.linalg.svd(centred @ basis, full_matrices=False)[2][:count] @ basis.T
