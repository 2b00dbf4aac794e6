"""The 17 segments of the LV (Cerqueira et al., Circulation 105(4), 2002), in the heart frame."""

import numpy as np

from cardioform.anatomy.frame import rim_plane

_SIX = ("anterior", "anteroseptal", "inferoseptal", "inferior", "inferolateral", "anterolateral")
SEGMENT_NAMES = dict(
    enumerate(
        [f"{level} {wall}" for level in ("basal", "mid") for wall in _SIX]
        + [f"apical {wall}" for wall in ("anterior", "septal", "inferior", "lateral")]
        + ["apex"],
        start=1,
    )
)
APEX_CAP = 0.1
"""The share of the cavity's length that belongs to segment 17, with the wall beyond it."""
LEVELS = np.linspace(APEX_CAP, 1, 4)
"""Where the apical, mid and basal levels start and end, as shares of the cavity's length."""


def polar(points: np.ndarray, lv_endo: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each point's height (0 at the apex of this shell, 1 in the plane of its rim) and its angle about the long axis.

    The angle is in degrees: 0 at mid-septum (+x) and 90 at the anterior wall (+y).
    """
    apex, (centre, normal) = lv_endo[0, 0], rim_plane(lv_endo)
    axis = centre - apex
    height = (points - apex) @ normal / (axis @ normal)
    radial = points - apex - height[..., None] * axis
    return height, np.degrees(np.arctan2(radial[..., 1], radial[..., 0])) % 360


def aha_segments(points: np.ndarray, lv_endo: np.ndarray) -> np.ndarray:
    """The segment, 1 to 17, of each point of shape (..., 3), given the LV endocardial shell of the same phase."""
    return segment_at(*polar(points, lv_endo))


def segment_centre(segment: int) -> tuple[float, float]:
    """The height and angle, as `polar` gives them, of the middle of one of segments 1 to 16."""
    level = 2 - (segment - 1) // 6
    angle = 90 - 60 * ((segment - 1) % 6) if level else 90 - 90 * (segment - 13)
    return float(LEVELS[level : level + 2].mean()), angle % 360


def segment_at(height: np.ndarray, angle: np.ndarray) -> np.ndarray:
    """The segment at each height and angle, as `polar` gives them."""
    sixth, quarter = ((120 - angle) // 60 % 6).astype(int), ((135 - angle) // 90 % 4).astype(int)
    return np.select(
        [height < LEVELS[0], height < LEVELS[1], height < LEVELS[2]], [17, 13 + quarter, 7 + sixth], 1 + sixth
    )
