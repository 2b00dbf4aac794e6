"""The peak rates of ejection and of filling, from the LV's volume through the beat."""

from dataclasses import dataclass

import numpy as np

LONGEST_STEP_MS = 65.0
"""Frames further apart than this blunt the peak of filling by over 5%."""
_NEIGHBOURS = 5
"""A cubic through so many frames gives the slope among them."""
_EARLY = 2 / 3
"""The share of diastole in which early filling peaks. The rest holds the atrial kick, which some cines omit."""
_JUMP_OF_STROKE, _JUMP_MM = 0.15, 3.0
"""How far a step of the volume, or of the base, may differ from those beside it."""


@dataclass(frozen=True)
class Rate:
    ml_s: float = np.nan
    """Positive, for ejection too."""
    why_not: str = ""


def peak_rates(times_ms: np.ndarray, lv_ml: np.ndarray, base_mm: np.ndarray, ed: int, es: int) -> tuple[Rate, Rate]:
    """The peak rates of ejection and of early filling, where `ed` and `es` index frames in order of time.

    `base_mm` is the height of the LV's rim, which shows a basal slice that comes or goes. The cine may start anywhere
    in the beat.
    """
    count = len(times_ms)
    order, es = np.roll(np.arange(count), -ed), (es - ed) % count
    steps_ms = np.append(np.diff(times_ms), np.median(np.diff(times_ms)))[order]
    times_ms, lv_ml, base_mm = np.cumsum(steps_ms) - steps_ms, lv_ml[order], base_mm[order]
    stroke_ml = lv_ml[0] - lv_ml[es]
    ejection, filling = slice(0, es + 1), slice(es, es + 1 + round(_EARLY * (count - es)))
    return (
        _peak(times_ms[ejection], -lv_ml[ejection], base_mm[ejection], stroke_ml),
        _peak(times_ms[filling], lv_ml[filling], base_mm[filling], stroke_ml),
    )


def _peak(times_ms: np.ndarray, rising_ml: np.ndarray, base_mm: np.ndarray, stroke_ml: float) -> Rate:
    steps_ms = np.diff(times_ms)
    if len(times_ms) < _NEIGHBOURS or not 0 < steps_ms.min() <= steps_ms.max() <= LONGEST_STEP_MS:
        return Rate(why_not="the frames are too few or too far apart")
    if np.isnan(rising_ml).any():
        return Rate(why_not="a frame has no LV")
    if _jump(rising_ml, steps_ms) > _JUMP_OF_STROKE * stroke_ml or _jump(base_mm, steps_ms) > _JUMP_MM:
        return Rate(why_not="the LV jumps between frames, as when a basal slice comes or goes")
    slopes = _slopes(times_ms, rising_ml)
    if slopes.argmax() == len(slopes) - 1 or slopes.max() <= 0:
        return Rate(why_not="the volume curve shows no peak")
    return Rate(1000 * float(slopes.max()))


def _jump(values: np.ndarray, steps_ms: np.ndarray) -> float:
    """The most by which a step stands out beyond both its neighbours. Outside the frames, all is at rest."""
    slopes = np.diff(values) / steps_ms
    before, after = np.r_[0, slopes[:-1]], np.r_[slopes[1:], 0]
    beyond = slopes - np.clip(slopes, np.minimum(before, after), np.maximum(before, after))
    return float(np.abs(beyond * steps_ms).max())


def _slopes(times_ms: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The slope at and between the frames, from the middle of the first step to the middle of the last."""
    frames = np.arange(len(times_ms))
    near = np.clip(frames - _NEIGHBOURS // 2, 0, len(frames) - _NEIGHBOURS)[:, None] + np.arange(_NEIGHBOURS)
    powers = ((times_ms[near] - times_ms[:, None]) / LONGEST_STEP_MS)[..., None] ** np.arange(4)
    cubics = (np.linalg.pinv(powers) @ values[near][..., None])[..., 0]
    places = np.arange(0.5, len(frames) - 1.4, 0.125)
    own = np.rint(places).astype(int)
    t = (np.interp(places, frames, times_ms) - times_ms[own]) / LONGEST_STEP_MS
    return (cubics[own, 1] + 2 * cubics[own, 2] * t + 3 * cubics[own, 3] * t**2) / LONGEST_STEP_MS
