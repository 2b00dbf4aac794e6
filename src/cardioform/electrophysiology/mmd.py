"""The maximum mean discrepancy between two populations (Gretton et al., JMLR 13, 2012)."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import pdist, squareform

from cardioform.errors import CardioformError

FEWEST, MOST = 4, 1000
"""How many members a population needs, and how many of a larger one are drawn."""
_PERMUTATIONS, _SPLITS = 999, 500


@dataclass(frozen=True)
class Discrepancy:
    """Unbiased estimates of the squared MMD, which scatter about 0 where the populations are alike."""

    mmd2: float
    p_value: float
    """The share of relabellings whose MMD is at least as large."""
    mmd2_half_size: float
    """The mean over draws from each population that are as large as the real one's halves."""
    mmd2_halves: float
    """The mean over random halvings of the real population."""
    mmd2_halves_p95: float
    """Their 95th percentile: how far apart chance alone puts real samples of that size."""


def discrepancy(real: np.ndarray, other: np.ndarray, rng: np.random.Generator) -> Discrepancy:
    """Compare two sets of rows under a Gaussian kernel, whose SD is the median distance between real rows."""
    if min(len(real), len(other)) < FEWEST:
        raise CardioformError(f"Expected at least {FEWEST} subjects on each side, got {len(real)} and {len(other)}.")
    real, other = (rows[rng.permutation(len(rows))[:MOST]] for rows in (real, other))
    n, total = len(real), len(real) + len(other)
    distances = pdist(real)
    bandwidth = np.median(distances[distances > 0]) if distances.any() else 1.0
    kernel = squareform(np.exp(-pdist(np.vstack([real, other]), "sqeuclidean") / (2 * bandwidth**2)))

    def shuffles(start: int, stop: int, count: int) -> np.ndarray:
        return rng.permuted(np.tile(np.arange(start, stop), (count, 1)), axis=1)

    orders = np.vstack([np.arange(total), shuffles(0, total, _PERMUTATIONS)])
    relabelled = _unbiased(kernel, orders[:, :n], orders[:, n:])
    half, reals = min(n // 2, len(other)), shuffles(0, n, _SPLITS)
    halves = _unbiased(kernel, reals[:, :half], reals[:, half : 2 * half])
    across = _unbiased(kernel, reals[:, :half], shuffles(n, total, _SPLITS)[:, :half])
    p_value = np.mean(relabelled >= relabelled[0] - 1e-12)
    return Discrepancy(*map(float, (relabelled[0], p_value, across.mean(), halves.mean(), np.quantile(halves, 0.95))))


def _unbiased(kernel: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The estimate for each row of member indices. The kernel's diagonal is zero."""
    a, b = np.zeros((2, len(first), len(kernel)))
    np.put_along_axis(a, first, 1, axis=1)
    np.put_along_axis(b, second, 1, axis=1)
    n, m, from_a = first.shape[1], second.shape[1], a @ kernel
    return (from_a * (a / (n * (n - 1)) - 2 * b / (n * m)) + (b @ kernel) * b / (m * (m - 1))).sum(axis=1)
