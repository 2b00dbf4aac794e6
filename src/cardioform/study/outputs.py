"""Outputs that are single files: what they may replace, and whether they still describe their cohort."""

import glob
import hashlib
import json
import logging
from collections.abc import Iterable
from pathlib import Path

import psutil

from cardioform.errors import CardioformError
from cardioform.formats.atomic import write_json
from cardioform.formats.cohort import Cohort

log = logging.getLogger(__name__)
_OWN = ("cohort.json", "subjects.csv", "hearts", "slices", "model.json", "weights.safetensors")


def check_output(path: Path, begins: str, inputs: Iterable[Path | str | None] = (), overwrite: bool = False) -> None:
    """Refuse, before any work, a `path` whose writing would lose something.

    `begins` is how this kind of output starts, such as `subject,z01`. A file that starts otherwise is replaced only
    with `overwrite`. One of the `inputs`, or a part of a cohort or model among them, is never replaced.
    """
    if path.is_dir():
        raise CardioformError(f"{path} is a folder. Give --out the name of a file.")
    for source in (Path(source).resolve() for source in inputs if source is not None):
        parts = [source / name for name in _OWN] if source.is_dir() else [source]
        if any(path.resolve().is_relative_to(part) or _same(path, part) for part in parts):
            raise CardioformError(f"{path} is part of the input. Choose another --out.")
    if path.exists() and not overwrite:
        with path.open("rb") as file:
            start = file.read(len(begins.encode()))
        if start not in (b"", begins.encode()):
            raise CardioformError(f"{path} holds something else. Choose another --out, or add --overwrite.")
    for partial in path.parent.glob(f".partial-*-{glob.escape(path.name)}"):
        writer = partial.name.split("-")[1]
        if writer.isdecimal() and not psutil.pid_exists(int(writer)):
            partial.unlink(missing_ok=True)  # A killed run left it.


def record_derived(cohort: Cohort, *paths: Path) -> None:
    """Note that these files were just made from `cohort`. Only those inside its folder are noted."""
    folder, digest = cohort.folder.resolve(), _digest(cohort)
    for path in (path.resolve() for path in paths):
        if path.is_relative_to(folder):
            note = {"file": path.relative_to(folder).as_posix(), "cohort": digest, "content": _content(path)}
            write_json(_note(folder, path), note)


def is_current(cohort: Cohort, path: Path) -> bool:
    """Whether a file in the cohort's folder was made from exactly these subjects, and is as it was made."""
    note = _note(cohort.folder.resolve(), path.resolve())
    noted = _read(note)
    return path.is_file() and (noted.get("cohort"), noted.get("content")) == (_digest(cohort), _content(path))


def remove_derived(folder: Path) -> None:
    """Delete what was made from a cohort that is losing subjects or its settings, unless it was edited since."""
    folder, removed = folder.resolve(), set()
    for note in (folder / ".derived").glob("[!.]*.json"):
        noted = _read(note)
        path = (folder / noted.get("file", "")).resolve()
        if path.is_relative_to(folder) and path.is_file() and _content(path) == noted["content"]:
            path.unlink()
            removed.add(path.relative_to(folder).parts[0])
        note.unlink()
    if removed:
        log.info("Deleted, as they described the cohort as it was: %s.", ", ".join(sorted(removed)))


def _read(note: Path) -> dict[str, str]:
    try:
        return json.loads(note.read_bytes())
    except (FileNotFoundError, ValueError):
        return {}


def _same(a: Path, b: Path) -> bool:
    return a.exists() and b.exists() and a.samefile(b)


def _note(folder: Path, path: Path) -> Path:
    name = path.relative_to(folder).as_posix()
    return folder / ".derived" / f"{hashlib.sha256(name.encode()).hexdigest()[:16]}.json"


def _content(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _digest(cohort: Cohort) -> str:
    table = _content(cohort.folder / "subjects.csv")
    return hashlib.sha256(json.dumps([cohort.settings, table, cohort.subjects], sort_keys=True).encode()).hexdigest()
