"""Telling a QRS complex from a longer stretch of ECG."""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from cardioform.anatomy.ecg import ECG

_SMOOTHING_MS = 4
_STEEP = 0.25
"""Of the steepest slope. A QRS complex passes it, and P and T waves seldom do."""
_MOST_BEFORE_MS, _MOST_WITHIN_MS, _MOST_AFTER_MS = 100, 150, 180  # with no steep slope
_AT_REST, _SCAR_SWING = 0.0005, 0.25  # of the whole swing


def beyond_qrs(ecg: ECG) -> str | None:
    """What an ECG holds beyond one QRS complex, in words, or None. A complex of any width is steep throughout."""
    changes = np.flatnonzero(np.diff(ecg.independent_mv).any(axis=0))
    if not len(changes):
        return None
    leads = ecg.independent_mv[:, : changes[-1] + 2]  # without any padding
    slope = np.linalg.norm(gaussian_filter1d(leads, _SMOOTHING_MS, order=1, mode="nearest"), axis=0)
    steep = np.flatnonzero(slope >= _STEEP * slope.max())
    if steep[0] > _MOST_BEFORE_MS:
        return f"{steep[0]} ms before its QRS complex"
    if np.diff(steep).max(initial=0) > _MOST_WITHIN_MS:
        return "a further wave or beat after its QRS complex"
    after = leads.shape[1] - steep[-1]
    if after > _MOST_AFTER_MS and not _slow_scar(leads, steep[-1]):
        return f"{after} ms after its QRS complex"
    return None


def _slow_scar(leads: np.ndarray, last_steep: int) -> bool:
    """Simulated scar also gives a long, low tail. Unlike a recording, that starts and ends at exactly 0."""
    swing, late = (np.linalg.norm(np.ptp(part, axis=1)) for part in (leads, leads[:, last_steep + 40 :]))
    return bool(np.abs(leads[:, [0, -1]]).max() < _AT_REST * swing and late < _SCAR_SWING * swing)
