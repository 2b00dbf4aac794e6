"""Finding subjects and their files."""

from pathlib import Path

from cardioform.formats.source import Source


def find_sources(root: Path) -> list[Source]:
    sources = []
    for cfg in sorted(root.rglob("Info.cfg")):
        info = dict(line.split(": ") for line in cfg.read_text().splitlines())
        folder = cfg.parent
        files = {}
        for phase in ("ED", "ES"):
            stem = f"{folder.name}_frame{int(info[phase]):02}"
            files |= {f"sa_{phase}": folder / f"{stem}_gt.nii.gz", f"image_sa_{phase}": folder / f"{stem}.nii.gz"}
        said = {"group": info["Group"], "height_cm": float(info["Height"]), "weight_kg": float(info["Weight"])}
        sources.append(Source(folder.name, "masks", files, said))
    return sources
