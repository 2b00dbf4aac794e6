"""From a recorded ECG to one typical beat."""

import numpy as np
from scipy import signal
from scipy.interpolate import make_interp_spline
from scipy.ndimage import gaussian_filter1d, uniform_filter1d

from cardioform.anatomy.ecg import ECG
from cardioform.anatomy.waves import qrs_limits, slope
from cardioform.errors import CardioformError

LEAD_IN_MS = 2
"""A beat starts this long before its QRS complex shows, as a simulated one does."""
_SHORTEST_RECORD_MS = 2500
"""Anything shorter is taken as a beat that was cut out, or averaged already."""
_BEFORE_MS, _LONGEST_MS = 200, 900  # about the middle of a QRS complex
_HALF_QRS_MS, _MOST_LAG_MS, _ALIKE = 70, 40, 0.9
_BEFORE_NEXT = 0.8
"""Of the RR interval. The next P wave comes later."""
_DETECTOR_STEP_MS = 4
_WIDEST_QRS_MS, _LEAST_QRS_MV, _MOST_NOISE = 400, 0.1, 0.15


def typical_beat(ecg: ECG) -> ECG:
    """The median beat of a record, or the one beat of a short trace, from just before QRS onset, on a baseline of 0."""
    if (swing := np.ptp(ecg.independent_mv, axis=1).max()) < _LEAST_QRS_MV:
        raise CardioformError(f"The ECG swings by only {swing:.2g} mV, so it holds no beat. Check its unit.")
    beat = _median_beat(ecg.independent_mv) if len(ecg.time_ms) >= _SHORTEST_RECORD_MS else _first_beat(ecg)
    # A complex that was cut at its very onset is then judged as one with a baseline before it.
    beat = ECG(np.pad(beat.independent_mv, [(0, 0), (10, 0)], "edge"), beat.rr_ms)
    onset, end = qrs_limits(beat.independent_mv)
    if not 20 <= end - onset <= _WIDEST_QRS_MS:
        raise CardioformError(f"Its steepest wave lasts {end - onset} ms, and is no QRS complex. Check its times.")
    return beat.between(max(onset - LEAD_IN_MS, 0), len(beat.time_ms))


def _first_beat(ecg: ECG) -> ECG:
    """A short trace may still hold a second complex, or a part of one."""
    speed = slope(ecg.independent_mv)
    peaks = signal.find_peaks(np.pad(speed, 1), height=0.6 * speed.max(), distance=300)[0] - 1
    if len(peaks) < 2:
        return ecg
    if speed[0] > 0.3 * speed.max() and len(speed) - peaks[1] > (peaks[1] - peaks[0]) / 2:
        return _first_beat(ecg.between(peaks[1] - _BEFORE_MS, len(speed)))
    rr_ms = float(peaks[1] - peaks[0])
    return ECG(ecg.independent_mv[:, : peaks[0] + int(_BEFORE_NEXT * rr_ms) - _HALF_QRS_MS], rr_ms)


def _median_beat(leads: np.ndarray) -> ECG:
    """Of the beats of the commonest shape, aligned, once the baseline's wander is taken out."""
    found = _detect(leads)
    places = found[(found >= _BEFORE_MS + _MOST_LAG_MS) & (found < leads.shape[1] - _BEFORE_MS)]
    if len(found) < 2 or not len(places):
        raise CardioformError(f"No run of beats was found in its {leads.shape[1] / 1000:.1f} s. Check its times.")
    rr_ms = float(np.median(np.diff(found)))
    places = _alike(leads, places)
    # The level just before each complex traces the baseline, with no filter to bend the ST segment.
    around = np.median(leads[:, places[:, None] + np.arange(-_BEFORE_MS, _BEFORE_MS - _MOST_LAG_MS)], axis=1)
    onset = max(qrs_limits(around)[0] - _BEFORE_MS, 20 - _BEFORE_MS)
    knots = places + onset - 12
    levels = uniform_filter1d(leads, 20, axis=1)[:, knots]
    times = np.clip(np.arange(leads.shape[1]), knots[0], knots[-1])
    leads = leads - (make_interp_spline(knots, levels, k=1, axis=1)(times) if len(knots) > 1 else levels)
    window = np.arange(-_BEFORE_MS, onset + min(int(_BEFORE_NEXT * rr_ms), _LONGEST_MS))
    if not len(whole := places[places + window[-1] < leads.shape[1]]):
        raise CardioformError("It holds no whole beat of its commonest shape.")
    beats = leads[:, whole[:, None] + window]
    median = np.median(beats, axis=1)
    if np.median(np.abs(beats - median[:, None])) > _MOST_NOISE * np.ptp(median, axis=1).mean():
        raise CardioformError("Its beats are too noisy, or too unlike each other, to give a median beat.")
    return ECG(median, rr_ms)


def _detect(leads: np.ndarray) -> np.ndarray:
    """The samples of the QRS complexes, by WFDB's detector, in the mixture of leads that shows them best."""
    from wfdb.processing import xqrs_detect

    sharp = (gaussian_filter1d(leads, 3) - gaussian_filter1d(leads, 25))[:, ::_DETECTOR_STEP_MS]
    best = np.linalg.eigh(sharp @ sharp.T)[1][:, -1] @ sharp
    best /= np.quantile(np.abs(best), 0.995) + 1e-9
    return _DETECTOR_STEP_MS * np.asarray(xqrs_detect(best, 1000 / _DETECTOR_STEP_MS, verbose=False), int)


def _alike(leads: np.ndarray, places: np.ndarray) -> np.ndarray:
    """The places of the complexes that match the most typical one, each moved to where it matches best."""
    reach, width = _HALF_QRS_MS + _MOST_LAG_MS, 2 * _HALF_QRS_MS + 1
    slopes = gaussian_filter1d(leads, 4, order=1)[:, places[:, None] + np.arange(-reach, reach + 1)]
    shifted = np.lib.stride_tricks.sliding_window_view(slopes, width, axis=2)  # (lead, beat, lag, sample)
    sizes = np.sqrt(np.einsum("lbks,lbks->bk", shifted, shifted)) + 1e-12
    tried = np.unique(np.linspace(0, len(places) - 1, 9).astype(int))
    templates = shifted[:, tried, _MOST_LAG_MS] / sizes[tried, _MOST_LAG_MS, None]
    likeness = np.einsum("lbks,lts->tbk", shifted, templates) / sizes
    best = likeness[np.median(likeness.max(axis=2), axis=1).argmax()]
    alike = best.max(axis=1) >= _ALIKE
    if alike.sum() < len(places) / 3:
        raise CardioformError(f"Only {alike.sum()} of its {len(places)} beats are alike, so it has no typical beat.")
    return np.unique((places + best.argmax(axis=1) - _MOST_LAG_MS)[alike])
