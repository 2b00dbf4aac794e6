"""The JSON file that says what an output folder is, and which format version it has."""

import json
from pathlib import Path
from typing import Any

from cardioform import __version__
from cardioform.errors import CardioformError
from cardioform.formats.atomic import write_json

FORMAT_VERSION = 1


def write_manifest(folder: Path, kind: str, content: dict[str, Any]) -> None:
    """Write `<kind>.json`, where the kind is `cohort`, `model`, `meshes` and so on."""
    write_json(folder / f"{kind}.json", {"format_version": FORMAT_VERSION, "package_version": __version__} | content)


def read_manifest(folder: Path, kind: str, *needed: str) -> dict[str, Any]:
    """Read `<kind>.json`, refusing a folder that is something else, corrupt, or from a newer release.

    One that lacks a `needed` entry is corrupt.
    """
    path = folder / f"{kind}.json"
    if not path.is_file():
        raise CardioformError(f"{folder} is not a {kind} folder: it has no {path.name}.")
    try:
        content = json.loads(path.read_bytes())
        newer = content["format_version"] > FORMAT_VERSION
        if not (newer or content.keys() >= set(needed)):
            raise KeyError(needed)
    except (ValueError, KeyError, TypeError) as error:
        raise CardioformError(f"{path} is corrupt. Restore it, or make the {kind} again in another folder.") from error
    if newer:
        raise CardioformError(
            f"{path} has format version {content['format_version']}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade Cardioform."
        )
    return content


def provenance(settings: dict[str, Any]) -> dict[str, Any]:
    """What an input's settings say of all that is made from it."""
    return {key: settings[key] for key in ("synthetic", "licence") if key in settings}


def claim(folder: Path, kind: str, *needed: str) -> dict[str, Any] | None:
    """The manifest of an earlier output in `folder`, or None if it is new or empty. Any other folder is refused."""
    if (folder / f"{kind}.json").exists():
        return read_manifest(folder, kind, *needed)
    if folder.is_file() or any(not entry.name.startswith(".") for entry in folder.glob("*")):
        raise CardioformError(f"{folder} exists and is not a {kind} folder. Choose a new or empty folder for --out.")
    return None
