"""Shells and meshes as coloured layers, and those drawn in Matplotlib axes with their walls named."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import to_rgb

from cardioform.anatomy.aha import polar, segment_at
from cardioform.anatomy.shell import FACES, normals
from cardioform.report.paper import NO_VALUE
from cardioform.report.raster import Layer, Rendering, Window
from cardioform.report.theme import INK, MUTED
from cardioform.report.views import wall_labels

_LEVELS = 256
_ROWS, _COLUMNS = 600, 720
"""Of the texture of the segments: from the apex to the base, and around the long axis."""
_MARGIN_MM, _BAR_MM = 11, 20


@dataclass(frozen=True, eq=False)
class Model:
    """One heart to draw. `lv` and `rv` are points (n, 3) by which its walls are named, if its frame is known."""

    layers: Sequence[Layer]
    lv: np.ndarray | None = None
    rv: np.ndarray | None = None
    septum: bool = True
    """Whether the septum can be seen."""
    cut: bool = False
    """The wall that faces the eye has been taken away."""


def shell_model(shells: Mapping[str, np.ndarray], layers: Mapping[str, Layer], oriented: bool) -> Model:
    """From each surface's shell and layer. `oriented` says that the heart has an RV, which fixes its frame."""
    lv = [shell.reshape(-1, 3) for surface, shell in shells.items() if surface.startswith("lv")]
    rv = shells["rv_endo"].reshape(-1, 3) if "rv_endo" in shells else None
    septum = rv is None or layers["rv_endo"].see_through
    solid = all(name in layers and not layers[name].see_through for name in ("lv_endo", "lv_epi"))
    top = [_wall_top(shells["lv_endo"][-1], shells["lv_epi"][-1])] if solid else []
    return Model([*top, *layers.values()], np.concatenate(lv) if lv and oriented else None, rv, septum)


def _wall_top(inner: np.ndarray, outer: np.ndarray) -> Layer:
    """The ring between two rims, without which the wall looks hollow."""
    inner_next, outer_next = np.roll(inner, -1, axis=0), np.roll(outer, -1, axis=0)
    corners = np.concatenate([np.stack([inner, outer, outer_next], 1), np.stack([inner, outer_next, inner_next], 1)])
    return plain_layer(corners, np.broadcast_to([0.0, 0, 1], corners.shape), NO_VALUE)


def shell_triangles(shell: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The corners of a shell's triangles, and their normals."""
    return shell.reshape(-1, 3)[FACES], normals(shell).reshape(-1, 3)[FACES]


def plain_layer(corners: np.ndarray, facing: np.ndarray, colour: str, see_through: bool = False) -> Layer:
    return replace(tagged_layer(corners, facing, np.zeros(len(corners)), [colour]), see_through=see_through)


def tagged_layer(corners: np.ndarray, facing: np.ndarray, tags: np.ndarray, colours: Sequence[str]) -> Layer:
    """Each triangle has the colour that its tag numbers, from 0."""
    texels = np.broadcast_to(tags[:, None, None] + 0.5, (len(corners), 3, 2))
    return Layer(corners, facing, texels, np.array([[to_rgb(colour)] for colour in colours]))


def painted_layer(
    corners: np.ndarray, facing: np.ndarray, values: np.ndarray, colours: ScalarMappable, see_through: bool = False
) -> Layer:
    """`values` (n, 3) are blended across each triangle. One that lacks any is grey."""
    palette = colours.cmap(np.linspace(0, 1, _LEVELS))[:, :3]
    texture = np.stack([palette, np.broadcast_to(to_rgb(NO_VALUE), palette.shape)], axis=1)
    rows = _LEVELS * np.clip(np.ma.filled(colours.norm(np.nan_to_num(values))), -1e6, 1e6)
    columns = np.broadcast_to(0.5 + np.isnan(values).any(axis=1, keepdims=True), rows.shape)
    return Layer(corners, facing, np.stack([rows, columns], axis=-1), texture, see_through)


def segment_layer(shell: np.ndarray, lv_endo: np.ndarray, values: np.ndarray, colours: ScalarMappable) -> Layer:
    """A shell of the LV with a value in each of the 17 segments, and a thin line between them."""
    segments = segment_at((np.arange(_ROWS)[:, None] + 0.5) / _ROWS, (np.arange(_COLUMNS) + 0.5) * 360 / _COLUMNS)
    texture = colours.to_rgba(np.ma.masked_invalid(values))[segments - 1, :3]
    edges = (segments != np.roll(segments, 1, axis=1)) | (np.diff(segments, axis=0, prepend=segments[:1]) != 0)
    texture[edges] *= 0.55
    height, angle = (each.ravel()[FACES] for each in polar(shell, lv_endo))
    texels = np.stack([height * _ROWS, np.unwrap(angle, period=360, axis=1) * _COLUMNS / 360], axis=-1)
    return Layer(*shell_triangles(shell), texels, texture)


def windows(models: Sequence[Model], views: Sequence[np.ndarray]) -> list[Window]:
    """For each view, a square that holds every model. All are of one size, so that sizes can be compared."""
    points = np.concatenate([layer.corners[:, 0] for model in models for layer in model.layers])
    seen = [points @ view[:2].T for view in views]
    half = max(float(np.ptp(each, axis=0).max()) for each in seen) / 2 + _MARGIN_MM
    middles = [(each.min(axis=0) + each.max(axis=0)) / 2 for each in seen]
    return [(x - half, x + half, y - half, y + half) for x, y in middles]


def draw_model(axes: Axes, model: Model, view: np.ndarray, window: Window, title: str) -> None:
    left, right, bottom, top = window
    axes.add_image(Rendering(axes, model.layers, view, window))
    if model.lv is not None:
        backing = {"boxstyle": "round,pad=0.2", "facecolor": "white", "alpha": 0.75, "lw": 0}
        for name, (x, y), upright in wall_labels(model.lv, model.rv, view, model.septum, model.cut):
            style = {"ha": "center", "va": "center", "fontsize": 8, "color": INK}
            axes.text(x, y, name, style, rotation=90 * upright, bbox=backing)
    axes.plot([left + 2, left + 2 + _BAR_MM], [bottom + 2] * 2, color=MUTED, lw=1.2, solid_capstyle="butt")
    axes.text(left + 2, bottom + 3.5, f"{_BAR_MM} mm", fontsize=7, color=MUTED, va="bottom")
    axes.set(xlim=(left, right), ylim=(bottom, top), aspect="equal")
    axes.set_title(title, fontsize=10, pad=2, parse_math=False)
    axes.set_axis_off()
