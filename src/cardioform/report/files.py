"""The folder beside a page that holds each figure as a picture, and its data as CSV."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.image import imsave

from cardioform.anatomy.shell import volume_ml
from cardioform.formats.atomic import atomic
from cardioform.formats.folders.stage import write_manifest
from cardioform.formats.tables.write import write_table
from cardioform.report.scenery import save_still, stops
from cardioform.report.section import Block, BySubject, Drawing, Figure, Picture, Viewer
from cardioform.report.static import save_chart
from cardioform.runner.outputs import claim

_SUFFIXES = {Figure: ".svg", Drawing: ".svg", Picture: ".png", Viewer: ".png"}


def figures_folder(page: Path) -> Path:
    return page.with_name(f"{page.stem}_figures")


def save_blocks(blocks: Sequence[Block], folder: Path) -> list[Path]:
    """Write the blocks' files in place of those of an earlier report, and return their paths."""
    earlier = claim(folder, "figures") or {"files": []}
    for name in [*earlier["files"], *folder.glob(".partial-*")]:
        (folder / Path(name).name).unlink(missing_ok=True)
    files = {name: part for block in blocks for name, part in _files(block).items()}
    write_manifest(folder, "figures", {"files": list(files)})
    for name, block in files.items():
        _save(block, folder / name)
    return [folder / name for name in files]


def _files(block: Block) -> dict[str, Block]:
    """Of a block by subject, the first one's picture is saved. Masks, which cost little, are numbered and all saved."""
    pictures = {block.name: block}
    if isinstance(block, BySubject):
        each = [replace(own, title=f"{block.title}: {subject}") for subject, own in block.blocks.items()]
        numbered = {f"{block.name}_{number}": own for number, own in enumerate(each, 1)}
        pictures = dict(numbered) if isinstance(each[0], Picture) else {block.name: each[0]}
    files = {name + _SUFFIXES[type(own)]: own for name, own in pictures.items() if type(own) in _SUFFIXES}
    return {f"{block.name}.csv": block} | files


def _save(block: Block, path: Path) -> None:
    if path.suffix == ".csv":
        data = block.data if isinstance(block, BySubject) else vars(block)["data"]
        write_table(_measured(block) if isinstance(block, Viewer) and data is None else data, path)
        return
    with atomic(path) as partial:
        if isinstance(block, Figure):
            save_chart(block, partial)
        elif isinstance(block, Viewer):
            save_still(block, partial)
        elif isinstance(block, Drawing):
            partial.write_text(block.svg, "utf-8")
        elif isinstance(block, Picture):
            imsave(partial, block.pixels, pil_kwargs={"compress_level": 1})


def _measured(viewer: Viewer) -> pd.DataFrame:
    """Each drawn surface's volume, at each stop of the slider, and the range of its colours."""
    rows = []
    for scene in viewer.scenes:
        for panel in scene.panels:
            shells, slider = stops(panel), viewer.slider
            for stop, surface in np.ndindex(shells.shape[:2]):
                row: dict[str, object] = {
                    "scene": scene.label,
                    "panel": panel.label,
                    "surface": panel.surfaces[surface],
                }
                if slider and len(shells) > 1:
                    row[slider.label] = np.linspace(slider.low, slider.high, len(shells))[stop]
                row["volume_ml"] = volume_ml(shells[stop, surface])
                if viewer.scale and panel.values is not None:
                    values = pd.Series(panel.values[surface].ravel())
                    row |= {f"{viewer.scale.label}: {name}": values.agg(name) for name in ("min", "max")}
                rows.append(row)
    return pd.DataFrame(rows).round(2)
