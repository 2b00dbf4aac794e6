"""Subjects whose files a person has corrected. A rerun keeps each of them whole.

The record of such a subject also holds the `settings` that made it, and says why it is `outdated`, if it is.
"""

import json
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from cardioform.formats.meshes.carp import read_carp
from cardioform.formats.meshes.vtk import read_vtk
from cardioform.runner.ledger import Ledger
from cardioform.runner.tasks import Attempt, Record

log = logging.getLogger(__name__)


EDITABLE = ("segmentation", "meshes", "export")
"""The kinds of folder whose files people edit, and then give to another command."""
NO_INPUT = "the input lacks it"
_ASIDES = (".txt", ".png", ".jpg", ".db", ".ini")
"""Notes, screenshots and what file managers leave."""
_NAMED = 5


def is_corrected(ledger: Ledger, subject: str, record: Record, kind: str) -> bool:
    """Whether a file was changed or added, and still opens. One that does not is damaged."""
    if kind not in EDITABLE:
        return False
    theirs = [*ledger.changed(record), *added_files(ledger, subject, record, kind)]
    return any(map(_opens, theirs)) or _lacks_a_view(ledger, subject, record)


def added_files(ledger: Ledger, subject: str, record: Record | None, kind: str) -> list[Path]:
    """Masks that were drawn anew, or that a viewer saved under another name."""
    if kind != "segmentation":
        return []
    own = {ledger.out / name for name in (record["files"] if record else ())}
    paths = (path for path in (ledger.out / subject).rglob("[!.]*") if path.is_file())
    return sorted(path for path in paths if path not in own and path.suffix.lower() not in _ASIDES)


def _lacks_a_view(ledger: Ledger, subject: str, record: Record) -> bool:
    """Whether all the masks of a long-axis view were deleted, which rejects it, and the short axis was not."""

    def present(view: str) -> set[bool]:
        return {(ledger.out / name).exists() for name in record["files"] if name.startswith(f"{subject}/seg_{view}")}

    return present("sa") == {True} and {False} in (present("2ch"), present("4ch"))


def _opens(path: Path) -> bool:
    import nibabel

    try:
        if path.name.endswith((".nii", ".nii.gz")):
            np.asarray(nibabel.load(path).dataobj)  # type: ignore[attr-defined]
        elif path.suffix == ".json":
            json.loads(path.read_bytes())
        elif path.suffix in (".vtu", ".vtp", ".ply"):
            read_vtk(path)
        elif path.suffix in (".elem", ".lon") or (path.suffix == ".pts" and path.with_suffix(".elem").exists()):
            read_carp(path.with_suffix(".pts"))
    except (MemoryError, PermissionError):
        return True  # That is no sign of damage.
    except Exception:  # A damaged file can raise nearly anything.
        return False
    return path.stat().st_size > 0


def unchecked_record(ledger: Ledger, files: list[Path], fingerprint: str, row: Mapping[str, str]) -> Record:
    """For masks that have lost their record. They count as corrected until `settle` has compared them with new ones."""
    warned = row.get("status") == "warning"
    return {
        "fingerprint": fingerprint,
        "status": "warning" if warned else "ok",
        "message": row.get("message", "") if warned else "",
        "values": {},
        "files": {path.relative_to(ledger.out).as_posix(): [None, None] for path in files},
        "unchecked": dict(row),
    }


def hold(record: Record, earlier: dict[str, Any], fingerprint: str | None, settings: dict[str, Any]) -> Record:
    """The record of a corrected subject, for a run with these `settings` and an input with this `fingerprint`."""
    record = {"settings": earlier["settings"], "release": earlier.get("package_version")} | record
    if record["status"] == "failed":  # All its masks are the person's own.
        record |= {"status": "ok", "message": ""}
    causes = {
        NO_INPUT: fingerprint is None,
        "its input has changed": fingerprint != record["fingerprint"],
        "the settings have changed": settings != record["settings"],
    }
    return record | {"outdated": next((cause for cause, holds in causes.items() if holds), "")}


def settle(ledger: Ledger, attempt: Attempt, held: Record, kind: str) -> Record | None:
    """The record of an unchecked subject that was made again, or None if its files were no different."""
    made = attempt.record
    theirs = [*ledger.changed(made), *added_files(ledger, attempt.subject, made, kind)]
    if held["release"] != made["release"]:  # Releases differ in what they note of a cine.
        theirs = [path for path in theirs if path.name != "cine.json"]
    if made["status"] != "failed":
        if not any(map(_opens, theirs)) and not _lacks_a_view(ledger, attempt.subject, made):
            return None
        if not held["outdated"] and held["release"] == made["release"]:
            return made | {"settings": held["settings"], "outdated": ""}
    record = dict(held)
    row = record.pop("unchecked")
    return record | {"values": {name: row[name] for name in made["values"] if name in row}}


def with_warning(record: Record) -> Record:
    """The record as subjects.csv gives it."""
    if not record.get("outdated"):
        return record
    warning = f"It was kept as it is, though {record['outdated']}, so as not to lose your corrections."
    return record | {"status": "warning", "message": f"{record['message']} {warning}".strip()}


def report_held(held: Mapping[str, Record], kind: str) -> None:
    if held:
        log.warning(
            "Kept as they are, so as not to lose your corrections: %s. To have one made afresh, delete its %s and "
            "repeat the command.",
            ", ".join(sorted(held)[:_NAMED]) + (f" and {len(held) - _NAMED} more" if len(held) > _NAMED else ""),
            "folder" if kind == "segmentation" else "files",
        )
