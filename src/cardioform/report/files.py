"""The folder beside a page that holds each figure as a picture, and its data as CSV."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.image import imsave

from cardioform.formats.atomic import atomic
from cardioform.formats.manifest import claim, write_manifest
from cardioform.formats.table import write_table
from cardioform.report.section import Block, Figure, Picture, Viewer
from cardioform.report.static import save_chart
from cardioform.report.still import save_still


def figures_folder(page: Path) -> Path:
    return page.with_name(f"{page.stem}_figures")


def save_blocks(blocks: Sequence[Block], folder: Path) -> list[Path]:
    """Write the blocks' files in place of those of an earlier report, and return their paths."""
    earlier = claim(folder, "figures") or {"files": []}
    for name in earlier["files"]:
        (folder / Path(name).name).unlink(missing_ok=True)
    files = {f"{block.name}{suffix}": block for block in blocks for suffix in _suffixes(block)}
    write_manifest(folder, "figures", {"files": list(files)})
    for name, block in files.items():
        _save(block, folder / name)
    return [folder / name for name in files]


def _suffixes(block: Block) -> list[str]:
    picture = [".svg"] if isinstance(block, Figure) else [".png"] if isinstance(block, Picture | Viewer) else []
    return picture if getattr(block, "data", None) is None else [*picture, ".csv"]


def _save(block: Block, path: Path) -> None:
    if path.suffix == ".csv":
        write_table(vars(block)["data"], path)
        return
    with atomic(path) as partial:
        if isinstance(block, Figure):
            save_chart(block.chart, block.title, 9 if block.wide else 5, partial)
        elif isinstance(block, Viewer):
            save_still(block, partial)
        elif isinstance(block, Picture):
            imsave(partial, block.pixels)
