"""The subjects of a cohort or a features table, and why any is left out of an analysis."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from cardioform.errors import CardioformError
from cardioform.formats.folders.cohort import Cohort, read_cohort
from cardioform.formats.tables.cells import typed
from cardioform.formats.tables.codes import usual_name
from cardioform.formats.tables.read import open_table
from cardioform.formats.tables.subject_ids import Withdrawn, join

log = logging.getLogger(__name__)


Source: TypeAlias = Cohort | Path | str | pd.DataFrame


@dataclass(eq=False)
class Roster:
    """Every subject but the withdrawn, by name, with why any of them is left out of the analysis."""

    cohort: Cohort | None
    table: pd.DataFrame
    person: pd.Series
    """May be a hospital's number for the patient, so it reaches no output."""
    excluded: pd.Series
    lost: frozenset[str] = frozenset()
    """The subjects whose hearts could not be measured or encoded."""
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def kept(self) -> pd.Series:
        return self.excluded == ""

    @property
    def hearts(self) -> Cohort:
        if self.cohort is None:
            raise CardioformError("Expected a cohort folder, got a table.")
        return self.cohort

    @property
    def hashes(self) -> pd.Series:
        """What identifies each scan to a model that was trained on it."""
        return self.table["content_hash"]

    def require(self, subjects: Sequence[str]) -> None:
        if unknown := [subject for subject in subjects if subject not in self.table.index]:
            raise CardioformError(f"There is no subject {unknown[0]!r}.")

    def warn(self, text: str) -> None:
        log.warning("%s", text)
        self.warnings.append(text)

    def exclude(self, who: pd.Series, reason: str | pd.Series) -> None:
        """A subject keeps the first reason given."""
        self.excluded = self.excluded.mask(self.kept & who.reindex(self.excluded.index, fill_value=False), reason)


def open_roster(source: Source, key: Path | None, withdrawn: frozenset[str]) -> Roster:
    if isinstance(source, Path | str) and Path(source).is_dir():
        source = read_cohort(source)
    cohort = source if isinstance(source, Cohort) else None
    table = source.table if isinstance(source, Cohort) else _features(source, bool(withdrawn))
    person = pd.Series(table["subject"].to_numpy(), table["subject"].to_numpy(), object)
    if key:
        links = open_table(key)
        if not (links.find("subject") and links.find("patient_id")):
            raise CardioformError(f"{links.name} is no key: it lacks a subject or patient_id column.")
        linked = join(person, links.read(["subject", "patient_id"]), "subject")["patient_id"]
        person = linked[linked != ""].reindex(person.index).fillna(person)
    withdrawn = Withdrawn(withdrawn)
    stay = [not (withdrawn and (subject in withdrawn or name in withdrawn)) for subject, name in person.items()]
    table = table[stay].reset_index(drop=True)
    cohort = replace(cohort, table=table) if cohort else None
    roster = Roster(cohort, table.set_index(person.index[stay]), person[stay], pd.Series("", person.index[stay]))
    if cohort and "content_hash" not in table:
        roster.table["content_hash"] = cohort.content_hashes()
    if withdrawn:
        roster.notes.append(f"Withdrawn subjects left out: {len(stay) - sum(stay)}.")
    if "status" in table:
        roster.exclude(roster.table["status"].isin(["failed"]), "no usable heart")
    return roster


def _features(source: Path | str | pd.DataFrame, need_names: bool) -> pd.DataFrame:
    table = open_table(source)
    rows, column = table.read([name for name in table.header if name]), table.subject_column
    rows = pd.DataFrame(
        {usual_name(name): cells.astype(object) if name == column else typed(cells) for name, cells in rows.items()}
    )
    if column is None:
        if need_names:
            raise CardioformError(f"{table.name} has no subject column, so no one can be excluded from it. Add one.")
        return rows.assign(subject=[f"row {number}" for number in range(1, len(rows) + 1)])
    rows = rows[rows[column] != ""].drop_duplicates().rename(columns={column: "subject"})
    if (twice := rows["subject"].duplicated()).any():
        raise CardioformError(
            f"{table.name} has rows that disagree for {rows['subject'][twice].iloc[0]}. Give each scan its own name, "
            "and link one person's scans with --person."
        )
    return rows
