"""How a viewer's hearts are framed and coloured, in the page and in its saved picture alike."""

import matplotlib
import numpy as np
from matplotlib.colors import to_rgb

from cardioform.anatomy.shell import RINGS, SPOKES
from cardioform.report.section import Panel, Scale, Viewer
from cardioform.report.theme import MUTED, SURFACE_COLOURS

LEVELS = 256
_TILT = np.radians(28)
VIEW = np.array([[-1, 0, 0], [0, -np.sin(_TILT), np.cos(_TILT)], [0, np.cos(_TILT), np.sin(_TILT)]])
"""Rows: right, up and towards the eye. The heart is seen from the front and a little above its base."""
LIGHT = np.array([-0.35, 0.5, 0.79])
LIFT_MM = 0.7
"""Each surface is drawn this much nearer the eye than the one before, since the RV and LV share the septum."""


def stops(panel: Panel) -> np.ndarray:
    """The shells as (stop, surface, RINGS, SPOKES, 3)."""
    return panel.shells.reshape(-1, len(panel.surfaces), RINGS, SPOKES, 3)


def bounds(viewer: Viewer) -> tuple[np.ndarray, float]:
    """One centre and radius for all the scenes, so that sizes can be compared."""
    points = np.concatenate(
        [stops(panel)[..., ::4, :].reshape(-1, 3) for scene in viewer.scenes for panel in scene.panels]
    )
    low, high = np.percentile(points @ VIEW.T, [0, 100], axis=0)
    return (low + high) / 2 @ VIEW, float((high - low)[:2].max() * 0.54)


def colour(surface: str) -> np.ndarray:
    return np.round(to_rgb(SURFACE_COLOURS.get(surface, MUTED)), 3)


def ghosts(panel: Panel) -> list[bool]:
    """Which surfaces are see-through."""
    if panel.values is None:
        return [name == "lv_epi" and len(panel.surfaces) > 1 for name in panel.surfaces]
    return np.isnan(panel.values).all(axis=(1, 2)).tolist()


def palette(scale: Scale) -> np.ndarray:
    return matplotlib.colormaps[scale.colours](np.linspace(0, 1, LEVELS))[:, :3].round(3)


def levels(panel: Panel, scale: Scale | None) -> np.ndarray | None:
    """Each vertex's row in the palette, or -1 where it has no value."""
    if panel.values is None or scale is None:
        return None
    share = np.clip((panel.values - scale.low) / (scale.high - scale.low or 1), 0, 1)
    return np.rint(np.nan_to_num(share * (LEVELS - 1), nan=-1)).astype(int)
