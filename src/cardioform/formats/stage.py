"""The folder that a per-subject stage, such as `reconstruct` or `simulate`, leaves."""

import logging
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from cardioform.errors import CardioformError
from cardioform.formats.manifest import read_manifest
from cardioform.formats.subjects_table import read_subjects

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Stage:
    folder: Path
    table: pd.DataFrame
    """Its subjects.csv, which says whose files count."""
    settings: dict[str, Any]

    @property
    def usable(self) -> pd.DataFrame:
        """The rows whose status is `ok` or `warning`."""
        return usable(self.table)

    @property
    def subjects(self) -> list[str]:
        """The usable subjects."""
        return list(self.usable["subject"])


def usable(table: pd.DataFrame) -> pd.DataFrame:
    return table[table["status"] != "failed"].reset_index(drop=True)


def remaining(table: pd.DataFrame, withdrawn: Collection[str]) -> pd.DataFrame:
    """The rows whose `subject` is not withdrawn."""
    return table.loc[[subject not in withdrawn for subject in table["subject"]]].reset_index(drop=True)


def read_stage(folder: Path, kind: str, exclude: Collection[str] = ()) -> Stage:
    """The folder's table, without the subjects in `exclude`, and its settings."""
    manifest, path = read_manifest(folder, kind, "settings"), folder / "subjects.csv"
    if not path.is_file():
        raise CardioformError(f"The {kind} folder {folder} is unfinished. Repeat the command that was making it.")
    table = read_subjects(path, made := manifest.get("inputs", ()))
    if absent := sum(subject not in exclude for subject in set(made) - set(table["subject"])):
        advice = "Unless you removed them, repeat the command that made it."
        log.warning("%s lacks %d of the %d subjects. %s", Path(folder.name, path.name), absent, len(made), advice)
    return Stage(folder, remaining(table, exclude), manifest["settings"])


def find_stage(folder: Path, *kinds: str, exclude: Collection[str] = ()) -> Stage | None:
    """`read_stage`, or None if the folder is of none of these kinds."""
    return next((read_stage(folder, kind, exclude) for kind in kinds if (folder / f"{kind}.json").is_file()), None)
