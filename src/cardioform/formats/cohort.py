"""The cohort folder."""

from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import pandas as pd

from cardioform.anatomy.heart import Heart
from cardioform.errors import CardioformError
from cardioform.formats.atomic import atomic
from cardioform.formats.manifest import read_manifest
from cardioform.formats.table import read_table


def heart_path(folder: Path, subject: str) -> Path:
    return folder / "hearts" / f"{subject}.npz"


def write_heart(heart: Heart, path: Path) -> None:
    with atomic(path) as partial:
        np.savez(partial, points=heart.points, phases=heart.phases, surfaces=heart.surfaces, to_source=heart.to_source)


def read_heart(path: Path) -> Heart:
    try:
        with np.load(path) as arrays:
            return Heart(arrays["points"], arrays["phases"], arrays["surfaces"], arrays["to_source"])
    except (OSError, EOFError, BadZipFile, KeyError, ValueError) as error:
        raise CardioformError(f"{path.name} is missing or corrupt. Make the cohort again to restore it.") from error


@dataclass(frozen=True, eq=False)
class Cohort:
    """A cohort on disk. `table` is its subjects.csv, which defines it; hearts are read when asked for."""

    folder: Path
    table: pd.DataFrame
    settings: dict[str, Any]

    @property
    def usable(self) -> pd.DataFrame:
        """The rows whose status is `ok` or `warning`."""
        return self.table[self.table["status"] != "failed"].reset_index(drop=True)

    @property
    def subjects(self) -> list[str]:
        """The usable subjects."""
        return list(self.usable["subject"])

    def heart(self, subject: str) -> Heart:
        if not ((self.table["subject"] == subject) & (self.table["status"] != "failed")).any():
            raise CardioformError(f"The cohort has no usable subject {subject!r}. See its subjects.csv.")
        return read_heart(heart_path(self.folder, subject))

    def layout(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The phases and surfaces that most of the first few readable hearts have."""
        layouts: Counter[tuple[tuple[str, ...], tuple[str, ...]]] = Counter()
        for subject in self.subjects[:9]:
            with suppress(CardioformError):
                heart = self.heart(subject)
                layouts[heart.phases, heart.surfaces] += 1
        if not layouts:
            raise CardioformError(f"The cohort {self.folder.name} has no usable hearts. See its subjects.csv.")
        return layouts.most_common(1)[0][0]


def read_cohort(folder: Path | str, exclude: Collection[str] = ()) -> Cohort:
    """Open a cohort, without the subjects in `exclude`."""
    folder = Path(folder).absolute()
    manifest = read_manifest(folder, "cohort")
    if not (folder / "subjects.csv").is_file():
        raise CardioformError(f"The cohort {folder} is unfinished. Repeat the command that was making it.")
    table = read_table(folder / "subjects.csv")
    if not {"subject", "status"} <= set(table):
        raise CardioformError(f"{folder / 'subjects.csv'} has no subject or status column. Make the cohort again.")
    kept = np.array([subject not in exclude for subject in table["subject"]], bool)
    return Cohort(folder, table[kept].reset_index(drop=True), manifest["settings"])
