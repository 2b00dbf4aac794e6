"""The cohort folder."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import pandas as pd

from cardioform.anatomy.heart import Heart
from cardioform.errors import CardioformError
from cardioform.formats.atomic import atomic
from cardioform.formats.stage import Stage, read_stage


def heart_path(folder: Path, subject: str) -> Path:
    return folder / "hearts" / f"{subject}.npz"


def write_heart(heart: Heart, path: Path) -> None:
    with atomic(path) as partial:
        np.savez(partial, points=heart.points, phases=heart.phases, surfaces=heart.surfaces, to_source=heart.to_source)


def read_heart(path: Path) -> Heart:
    with stored_arrays(path) as arrays:
        return Heart(arrays["points"], arrays["phases"], arrays["surfaces"], arrays["to_source"])


@contextmanager
def stored_arrays(path: Path) -> Iterator[Mapping[str, Any]]:
    """One of a cohort's .npz files. Whatever does not fit in it, within the block, is reported as its corruption."""
    try:
        with np.load(path) as arrays:
            yield arrays
    except (OSError, EOFError, BadZipFile, KeyError, ValueError) as error:
        raise CardioformError(f"{path.name} is missing or corrupt. Make the cohort again to restore it.") from error


@dataclass(frozen=True, eq=False)
class Cohort(Stage):
    """A cohort on disk. `table` is its subjects.csv, which defines it; hearts are read when asked for."""

    def only(self, subjects: Iterable[str]) -> "Cohort":
        """The cohort with just these subjects."""
        return replace(self, table=self.table[self.table["subject"].isin(subjects)].reset_index(drop=True))

    def heart(self, subject: str) -> Heart:
        if not ((self.table["subject"] == subject) & (self.table["status"] != "failed")).any():
            raise CardioformError(f"The cohort has no usable subject {subject!r}. See its subjects.csv.")
        return read_heart(heart_path(self.folder, subject))

    def content_hashes(self) -> pd.Series:
        """What identifies each usable scan to a model that was trained on it, by subject."""
        if "content_hash" in self.table:
            return self.usable.set_index("subject")["content_hash"]
        return pd.Series({subject: self.heart(subject).content_hash() for subject in self.subjects})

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
    return Cohort(**vars(read_stage(Path(folder).absolute(), "cohort", exclude)))
