"""The folder that a stage such as `reconstruct` leaves: its JSON manifest, and its subjects.csv, which users edit."""

import json
import logging
import re
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import pandas as pd

from cardioform import __version__
from cardioform.anatomy.measures import MEASURES
from cardioform.errors import CardioformError
from cardioform.formats.atomic import write_json
from cardioform.formats.tables.cells import numbers, typed
from cardioform.formats.tables.read import open_table
from cardioform.formats.tables.subject_ids import identity
from cardioform.formats.tables.write import TEXT_COLUMNS

log = logging.getLogger(__name__)


FORMAT_VERSION = 1
_STATUSES = ("ok", "warning", "failed")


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
            advice = "Unless you removed them, repeat the command that made it."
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


def read_cells(path: Path, subjects: Collection[str], without: Collection[str] = ()) -> pd.DataFrame:
    """The cells as text. A name that a spreadsheet has changed, as from 007 to 7, is restored from `subjects`."""
    table = open_table(path)
    names = {name: name for name in table.header if name}
    if any(table.find(name) not in (None, name) for name in ("subject", "status", *MEASURES)):
        names = {name: re.sub(r"\W+", "_", name.casefold()).strip("_") for name in names}
    if not {"subject", "status"} <= set(names.values()):
        raise CardioformError(f"{path} has no subject or status column. Restore them.")
    cells = table.read([name for name in names if names[name] not in without]).rename(columns=names)
    cells = cells[cells["subject"] != ""]
    cells = (cells if cells["subject"].is_unique else cells.drop_duplicates()).reset_index(drop=True)
    if len(unknown := cells["subject"][[name not in subjects for name in cells["subject"]]]):
        absent = defaultdict(list)
        for subject in set(subjects) - set(cells["subject"]):
            absent[identity(subject)].append(subject)
        restored = {name: own[0] for name in unknown if len(own := absent[identity(name)]) == 1}
        cells["subject"] = [restored.get(name, name) for name in cells["subject"]]
    if (twice := cells["subject"].duplicated()).any():
        raise CardioformError(f"{path} has rows that disagree for {cells['subject'][twice].iloc[0]}. Keep one.")
    return cells


def read_subjects(path: Path, subjects: Collection[str]) -> pd.DataFrame:
    """`read_cells`, with numbers as numbers."""
    cells = read_cells(path, subjects)
    cells["status"] = cells["status"].str.lower()
    if len(odd := cells[~cells["status"].isin(_STATUSES)]):
        subject, status = odd[["subject", "status"]].iloc[0]
        raise CardioformError(f"In {path}, {subject} has the status {status!r}. Expected ok, warning or failed.")
    return pd.DataFrame({name: _values(column) for name, column in cells.items()})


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
