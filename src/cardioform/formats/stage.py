"""The folder that a per-subject stage, such as `mesh` or `simulate`, leaves."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from cardioform.errors import CardioformError
from cardioform.formats.manifest import read_manifest
from cardioform.formats.table import read_table


@dataclass(frozen=True, eq=False)
class Stage:
    table: pd.DataFrame
    """Its subjects.csv, which says whose files count."""
    settings: dict[str, Any]

    @property
    def usable(self) -> pd.DataFrame:
        return self.table[self.table["status"] != "failed"]

    @property
    def subjects(self) -> list[str]:
        return list(self.usable["subject"])


def read_stage(folder: Path, kind: str) -> Stage | None:
    """The folder's table and settings, or None if it is not of this kind."""
    if not (folder / f"{kind}.json").is_file():
        return None
    if not (folder / "subjects.csv").is_file():
        raise CardioformError(f"{folder} is unfinished. Repeat the command that was making it.")
    return Stage(read_table(folder / "subjects.csv"), read_manifest(folder, kind)["settings"])
