"""How a viewer's hearts are framed and coloured, and its first scene as a PNG, drawn without a browser."""

from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize, to_rgb
from matplotlib.figure import Figure
from matplotlib.tri import Triangulation

from cardioform.anatomy.shell import FACES, RINGS, SPOKES, normals
from cardioform.report import scenery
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


def save_still(viewer: Viewer, path: Path) -> None:
    """A shape that follows a slider is drawn at its first and last stops."""
    scene, slider = viewer.scenes[0], viewer.slider
    morphs = slider is not None and len(scenery.stops(scene.panels[0])) > 1
    ends = [(f" at {slider.low:g}", 0), (f" at {slider.high:g}", -1)] if slider and morphs else [("", 0)]
    shown = [(panel, suffix, stop) for panel in scene.panels for suffix, stop in ends]
    figure = Figure((3.2 * len(shown), 4), layout="constrained")
    figure.suptitle(scene.label + (f" ({slider.label})" if slider and morphs else ""), parse_math=False)
    centre, radius_mm = scenery.bounds(viewer)
    for axes, (panel, suffix, stop) in zip(figure.subplots(1, len(shown), squeeze=False)[0], shown, strict=True):
        _draw(axes, panel, viewer, stop, centre)
        axes.set(xlim=(-radius_mm, radius_mm), ylim=(-radius_mm, radius_mm), aspect="equal")
        axes.set_title(panel.label + suffix, fontsize=10, parse_math=False)
        axes.set_axis_off()
    if scale := viewer.scale:
        colours = ScalarMappable(Normalize(scale.low, scale.high), scale.colours)
        figure.colorbar(colours, ax=figure.axes, label=scale.label, orientation="horizontal", shrink=0.4, aspect=30)
    figure.savefig(path, dpi=130)


def _draw(axes: Axes, panel: Panel, viewer: Viewer, stop: int, centre: np.ndarray) -> None:
    shells, levels = scenery.stops(panel)[stop], scenery.levels(panel, viewer.scale)
    points = (shells - centre).reshape(len(shells), -1, 3) @ scenery.VIEW.T
    facing = normals(shells).reshape(points.shape) @ scenery.VIEW.T
    colours = np.ones((*points.shape[:2], 4))
    for surface, (name, ghost) in enumerate(zip(panel.surfaces, scenery.ghosts(panel), strict=True)):
        colours[surface] = *scenery.colour(name), 0.22 if ghost else 1
        if levels is not None and viewer.scale:
            rows = levels[surface].ravel()
            colours[surface, rows >= 0, :3] = scenery.palette(viewer.scale)[rows[rows >= 0]]
    lit = np.clip(np.sign(facing[..., 2]) * (facing @ scenery.LIGHT), 0, 1)
    colours[..., :3] *= ((0.6 + 0.4 * lit) * np.where(facing[..., 2] < 0, 0.85, 1))[..., None]
    faces = np.concatenate([FACES + surface * points.shape[1] for surface in range(len(points))])
    x, y, depth = points.reshape(-1, 3).T
    depth = depth + scenery.LIFT_MM * np.repeat(np.arange(len(points)), points.shape[1])
    far_first = faces[np.argsort(depth[faces].sum(axis=1))]
    axes.tripcolor(Triangulation(x, y, far_first), depth, shading="gouraud").set(
        array=None, alpha=None, facecolor=colours.reshape(-1, 4)
    )
