"""The one self-contained HTML page."""

import base64
import io
import json
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd
from matplotlib.image import imsave
from plotly.offline import get_plotlyjs

from cardioform import __version__
from cardioform.anatomy.shell import FACES
from cardioform.formats.atomic import atomic
from cardioform.report import scenery, theme
from cardioform.report.files import figures_folder, save_blocks
from cardioform.report.packing import deflate, pack_array, pack_json, pack_viewer
from cardioform.report.section import BEGINS, Block, Figure, Picture, Section, Table, Viewer, aggregates

ROWS_IN_FULL = 20
"""A longer table gets pages and a search box."""
MOST_ROWS = 200_000


def write_page(
    sections: Sequence[Section], out: Path, shareable: bool = False, title: str = "Cohort report"
) -> list[Path]:
    """Write the page and the folder of its figures, and return every file's path."""
    notices = list(dict.fromkeys(notice for section in sections for notice in section.notices))
    sections = aggregates(sections) if shareable else sections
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
            "light": scenery.LIGHT.tolist(),
            "liftMm": scenery.LIFT_MM,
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
