"""The one self-contained HTML page, with its data packed small. `assets/unpack.js` is the other half."""

import base64
import io
import json
import zlib
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd
from matplotlib.colors import to_rgb
from matplotlib.image import imsave
from plotly.offline import get_plotlyjs

from cardioform import __version__
from cardioform.anatomy.shell import FACES
from cardioform.formats.atomic import atomic
from cardioform.report import raster, scenery, theme
from cardioform.report.files import figures_folder, save_blocks
from cardioform.report.section import BEGINS, Block, Figure, Panel, Picture, Section, Table, Viewer, aggregates

ROWS_IN_FULL = 20
"""A longer table gets pages and a search box."""
MOST_ROWS = 200_000


def write_page(
    sections: Sequence[Section], out: Path, shareable: bool = False, title: str = "Cohort report"
) -> list[Path]:
    """Write the page and the folder of its figures, and return every file's path."""
    sections = aggregates(sections) if shareable else sections
    notices = list(dict.fromkeys(notice for section in sections for notice in section.notices))
    blocks = [block for section in sections for block in section.blocks]
    if len({block.name for block in blocks}) < len(blocks):
        raise ValueError(f"Expected distinct block names, got {[block.name for block in blocks]}.")
    saved = save_blocks(blocks, figures_folder(out))
    assets = files(__package__) / "assets"
    template = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True).from_string(
        (assets / "page.html").read_text("utf-8")
    )
    page = template.render(
        title=title,
        sections=sections,
        notices=notices,
        shareable=shareable,
        version=__version__,
        content={block.name: _content(block) for block in blocks},
        asset=lambda name: (assets / name).read_text("utf-8"),
        plotly=deflate(get_plotlyjs().encode()) if any(isinstance(block, Figure) for block in blocks) else "",
        shared={
            "template": theme.TEMPLATE,
            "faces": pack_array(FACES, 1),
            "view": scenery.VIEW.tolist(),
            "light": raster.LIGHT.tolist(),
            "liftMm": raster.LIFT_MM,
        },
    )
    with atomic(out) as partial:
        partial.write_text(BEGINS + page, encoding="utf-8")
    return [out, *saved]


def _content(block: Block) -> dict[str, Any]:
    if isinstance(block, Figure):
        return {"kind": "chart", "packed": pack_json(json.loads(block.chart.to_json()))}
    if isinstance(block, Picture):
        jpeg = io.BytesIO()
        imsave(jpeg, block.pixels, format="jpeg", pil_kwargs={"quality": 85, "subsampling": 0})
        return {"kind": "picture", "jpeg": base64.b64encode(jpeg.getvalue()).decode()}
    if isinstance(block, Viewer):
        surfaces = dict.fromkeys(name for scene in block.scenes for panel in scene.panels for name in panel.surfaces)
        return {
            "kind": "viewer",
            "viewer": pack_viewer(block),
            "surfaces": [
                (n, theme.SURFACE_NAMES.get(n, n), theme.SURFACE_COLOURS.get(n, theme.MUTED)) for n in surfaces
            ],
            "dots": any(panel.dots is not None for scene in block.scenes for panel in scene.panels),
        }
    assert isinstance(block, Table)
    columns = [_cells(column) for _, column in block.data.head(MOST_ROWS).items()]
    numeric = [pd.api.types.is_numeric_dtype(kind) for kind in block.data.dtypes]
    if len(block.data) > ROWS_IN_FULL:
        return {"kind": "pages", "numeric": numeric, "packed": pack_json(columns)}
    return {"kind": "table", "numeric": numeric, "rows": list(zip(*columns, strict=True))}


def _cells(column: pd.Series) -> list[str]:
    """A column as text. Its numbers all have the decimals that give a typical one three figures, if it has them."""
    form = "{}"
    if pd.api.types.is_float_dtype(column):
        sizes = column[np.isfinite(column) & (column != 0)].abs()
        most = int(np.clip(2 - np.floor(np.log10(sizes.median())), 1, 4)) if len(sizes) else 0
        decimals = next((count for count in range(most) if (sizes.round(count) == sizes).all()), most)
        form = f"{{:.{decimals}f}}"
    return ["" if missing else form.format(cell) for cell, missing in zip(column, column.isna(), strict=True)]


STEP_MM = 0.04  # to which a page's coordinates are rounded


def deflate(content: bytes) -> str:
    return base64.b64encode(zlib.compress(content)).decode()


def pack_json(content: Any) -> str:
    return deflate(json.dumps(content, separators=(",", ":"), allow_nan=False).encode())


def pack_array(array: np.ndarray, step: float) -> dict[str, Any]:
    """Whole numbers of `step`, differenced along the last two axes, since a smooth surface then leaves little."""
    whole = np.rint(array / step).astype(np.int32)
    differences = np.diff(np.diff(whole, axis=-1, prepend=0), axis=-2, prepend=0)
    # Two bytes may wrap around, and wrap back in the sums. High bytes go after low ones, as they seldom vary.
    planes = (differences + 128).astype("<i2").reshape(-1, 1).view(np.uint8).T
    return {"shape": array.shape, "step": step, "data": deflate(planes.tobytes())}


def pack_viewer(viewer: Viewer) -> dict[str, Any]:
    centre, radius_mm = scenery.bounds(viewer)
    return {
        "radius": radius_mm,
        "slider": viewer.slider and vars(viewer.slider),
        "scale": viewer.scale and vars(viewer.scale) | {"colours": scenery.palette(viewer.scale).tolist()},
        "scenes": [
            {"note": scene.note, "panels": [_pack_panel(panel, viewer, centre) for panel in scene.panels]}
            for scene in viewer.scenes
        ],
    }


def _pack_panel(panel: Panel, viewer: Viewer, centre: np.ndarray) -> dict[str, Any]:
    levels = scenery.levels(panel, viewer.scale)
    return {
        "label": panel.label,
        "surfaces": [
            {"name": name, "colour": np.round(to_rgb(scenery.colour(panel, name)), 3).tolist(), "ghost": ghost}
            for name, ghost in zip(panel.surfaces, scenery.ghosts(panel), strict=True)
        ],
        "shells": pack_array(np.moveaxis(scenery.stops(panel) - centre, -1, 2), STEP_MM),
        "levels": None if levels is None else pack_array(levels, 1),
        "dots": None if panel.dots is None else pack_array((panel.dots - centre).T[:, None], 5 * STEP_MM),
    }
