"""Files in a cohort's folder that were made from it, and whether they still describe it."""

import hashlib
import json
import logging
from pathlib import Path

from cardioform.digest import digest
from cardioform.formats.atomic import write_json
from cardioform.formats.cohort import Cohort, heart_path
from cardioform.formats.manifest import read_manifest
from cardioform.study.tasks import fingerprint

log = logging.getLogger(__name__)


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


def _note(folder: Path, path: Path) -> Path:
    name = path.relative_to(folder).as_posix()
    return folder / ".derived" / f"{digest(name)}.json"


def _content(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _digest(cohort: Cohort) -> str:
    table = _content(cohort.folder / "subjects.csv")
    return hashlib.sha256(json.dumps([cohort.settings, table, cohort.subjects], sort_keys=True).encode()).hexdigest()


def current_subjects(folder: Path, cohort: Cohort) -> list[str]:
    """The cohort's subjects whose present hearts went into this `mesh` or `simulate` folder."""
    kind = "simulation" if (folder / "simulation.json").exists() else "meshes"
    inputs = read_manifest(folder, kind)["inputs"]
    hearts = {subject: heart_path(cohort.folder, subject) for subject in cohort.subjects if subject in inputs}
    return [subject for subject, path in hearts.items() if inputs[subject].startswith(fingerprint([path]))]
