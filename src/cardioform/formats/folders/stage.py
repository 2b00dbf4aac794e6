"""The folder that a stage such as `reconstruct` leaves: its JSON manifest, and its subjects.csv, which users edit."""

import json
import logging
import re
from collections import defaultdict
from collections.abc import Collection, Container
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import pandas as pd

from cardioform import __version__
from cardioform.anatomy.measures import MEASURES
from cardioform.digest import digest
from cardioform.errors import CardioformError
from cardioform.formats.atomic import write_json
from cardioform.formats.tables.cells import numbers, typed
from cardioform.formats.tables.read import open_table
from cardioform.formats.tables.subject_ids import restored
from cardioform.formats.tables.write import TEXT_COLUMNS

log = logging.getLogger(__name__)


FORMAT_VERSION = 1
SAME_SCAN = "the same scan as "
"""In a message, what comes before the name of another subject."""
_STATUSES = ("ok", "warning", "failed")
_SUBJECTS_IN = {"cohort": ("hearts", "slices"), "export": ("clouds", "surfaces", "beats")}
"""Where each kind of folder keeps the subjects' files, if not at its top."""
_KINDS = (*_SUBJECTS_IN, "segmentation", "meshes", "simulation", "sweep", "fit", "association")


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


@dataclass(frozen=True, eq=False)
class Stage:
    folder: Path
    table: pd.DataFrame
    """Its subjects.csv, which says whose files count."""
    settings: dict[str, Any]

    @classmethod
    def read(cls, folder: Path, kind: str, withdrawn: Collection[str] = ()) -> Self:
        """The folder's table and settings. A row that is gone earns a warning, unless its subject has `withdrawn`."""
        manifest, path = read_manifest(folder, kind, "settings"), folder / "subjects.csv"
        if not path.is_file():
            raise CardioformError(f"The {kind} folder {folder} is unfinished. Repeat the command that was making it.")
        table = read_subjects(path, made := manifest.get("inputs", ()))
        if absent := sum(subject not in withdrawn for subject in set(made) - set(table["subject"])):
            advice = "To have one back, add a row with its name alone, and repeat the command that made it."
            log.warning("%s lacks %d of the %d subjects. %s", Path(folder.name, path.name), absent, len(made), advice)
        return cls(folder, table, manifest["settings"])

    @property
    def usable(self) -> pd.DataFrame:
        """The rows whose status is `ok` or `warning`."""
        return usable(self.table)

    @property
    def subjects(self) -> list[str]:
        """The usable subjects."""
        return list(self.usable["subject"])

    def without(self, subjects: Collection[str]) -> Self:
        """With the rows of these subjects gone."""
        return replace(self, table=self.table[~self.table["subject"].isin(subjects)].reset_index(drop=True))


def usable(table: pd.DataFrame) -> pd.DataFrame:
    return table[table["status"] != "failed"].reset_index(drop=True)


def find_stage(folder: Path, *kinds: str) -> Stage | None:
    """The stage, or None if the folder is of none of these kinds."""
    return next((Stage.read(folder, kind) for kind in kinds if (folder / f"{kind}.json").is_file()), None)


def stage_kind(folder: Path) -> str | None:
    """The kind of a stage's folder or of a cache, finished or not. None for any other folder."""
    kinds = [folder.name[1:].partition("-")[0]] if folder.match(".*.work") else _KINDS
    if any((folder / name).exists() for name in ("subjects.csv", ".records", ".lock")):
        return next((kind for kind in kinds if (folder / f"{kind}.json").is_file()), None)
    return None


def subject_files(
    folder: Path, kind: str, subjects: Collection[str], also: Container[str] = ()
) -> dict[str, list[Path]]:
    """The files and folders that are named after each of these subjects, found with no record.

    `also` are names that the folder no longer lists, but may still hold files of.
    """
    places, found = _SUBJECTS_IN.get(kind, ("",)), defaultdict(list)
    for path in (path for place in places for path in (folder / place).glob("[!.]*")):
        if path.parent == folder and path.name in ("subjects.csv", "unused.csv", f"{kind}.json"):
            continue
        parts = path.name.split(".")
        names = [path.name] if path.is_dir() else [".".join(parts[:end]) for end in range(len(parts) - 1, 0, -1)]
        if kind == "fit" and path.name.endswith("_recorded.csv"):
            names = [path.name.removesuffix("_recorded.csv"), *names]
        if kind == "meshes" and path.name.endswith(("_facets.xdmf", "_facets.h5")):
            names = [path.stem.removesuffix("_facets"), *names]
        owners = [name for name in names if name in subjects] or [name for name in names if name in also]
        if owners:
            found[owners[0]].append(path)
    if kind == "simulation":
        # A WFDB record whose subject has an odd character in its name ends in a hash of that name.
        by_hash = {digest(subject)[:6]: subject for subject in {*subjects, *found}}
        for path in (*folder.glob("*_*.hea"), *folder.glob("*_*.dat")):
            if path.stem not in subjects and path.stem[-6:] in by_hash:
                found[by_hash[path.stem[-6:]]].append(path)
    return dict(found)


def read_cells(path: Path, subjects: Collection[str]) -> pd.DataFrame:
    """The cells as text. A name that a spreadsheet has changed, as from 007 to 7, is restored from `subjects`."""
    table = open_table(path)
    names = {name: name for name in table.header if name}
    if any(table.find(name) not in (None, name) for name in ("subject", "status", *MEASURES)):
        names = {name: re.sub(r"\W+", "_", name.casefold()).strip("_") for name in names}
    if not {"subject", "status"} <= set(names.values()):
        raise CardioformError(f"{path} has no subject or status column. Restore them.")
    cells = table.read(list(names)).rename(columns=names)
    cells = cells[cells["subject"] != ""]
    cells = (cells if cells["subject"].is_unique else cells.drop_duplicates()).reset_index(drop=True)
    cells["subject"] = restored(cells["subject"], subjects)
    if (twice := cells["subject"].duplicated()).any():
        raise CardioformError(f"{path} has rows that disagree for {cells['subject'][twice].iloc[0]}. Keep one.")
    return cells


def read_subjects(path: Path, subjects: Collection[str]) -> pd.DataFrame:
    """`read_cells`, with numbers as numbers."""
    cells = read_cells(path, subjects)
    cells["status"] = cells["status"].str.lower()
    check_statuses(cells.set_index("subject")["status"], path)
    return pd.DataFrame({name: _values(column) for name, column in cells.items()})


def check_statuses(statuses: pd.Series, path: Path) -> None:
    for subject, status in statuses[~statuses.isin(_STATUSES)].items():
        remedy = "Expected ok, warning or failed." if status else "Repeat the command that made it, to fill that in."
        raise CardioformError(f"In {path}, {subject} has the status {status!r}. {remedy}")


def _values(cells: pd.Series) -> pd.Series:
    if cells.name in TEXT_COLUMNS:
        return cells.astype(str)
    values = typed(cells)
    if cells.name in MEASURES:
        return numbers(values.rename(cells.name))
    if values.dtype == object:
        if cells.astype(str).str.fullmatch(r"(-?\d+(,\d+)?)?").all():
            with suppress(CardioformError):
                return numbers(cells)
        return cells.astype(str).mask((cells == "").to_numpy(bool))
    return values.astype(int) if cells.astype(str).str.fullmatch(r"-?\d{1,15}").all() else values
