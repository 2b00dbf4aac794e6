"""The subjects of a cohort or a features table, and why any is left out of an analysis."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self, TypeAlias

import pandas as pd

from cardioform.errors import CardioformError
from cardioform.formats.folders.cohort import Cohort
from cardioform.formats.folders.stage import usable
from cardioform.formats.tables.cells import typed
from cardioform.formats.tables.codes import usual_name
from cardioform.formats.tables.read import open_table
from cardioform.formats.tables.subject_ids import join
from cardioform.runner.execution import Execution

log = logging.getLogger(__name__)


CohortOrTable: TypeAlias = Cohort | Path | str | pd.DataFrame


@dataclass(frozen=True, eq=False)
class Roster:
    """Every subject but the withdrawn, by name, with why any of them is left out of the analysis.

    It never changes: each step of an analysis returns another.
    """

    cohort: Cohort | None
    table: pd.DataFrame
    person: pd.Series
    """May be a hospital's number for the patient, so it reaches no output."""
    excluded: pd.Series
    lost: frozenset[str] = frozenset()
    """The subjects whose hearts could not be measured or encoded."""
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()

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

    def with_notes(self, *notes: str) -> Self:
        return replace(self, notes=self.notes + notes)

    def with_warning(self, text: str) -> Self:
        log.warning("%s", text)
        return replace(self, warnings=(*self.warnings, text))

    def excluding(self, who: pd.Series, reason: str | pd.Series) -> Self:
        """A subject keeps the first reason given."""
        newly = self.kept & who.reindex(self.excluded.index, fill_value=False)
        return replace(self, excluded=self.excluded.mask(newly, reason))

    def with_values(self, stage: pd.DataFrame, reason: str) -> Self:
        """With the numbers in a stage's table. Those whom it failed are excluded for this `reason`."""
        values = usable(stage).set_index("subject").select_dtypes("number")
        table = self.table.drop(columns=values.columns, errors="ignore").join(values)
        roster = replace(self, table=table, lost=self.lost | (set(stage["subject"]) - set(values.index)))
        return roster.excluding(~table["subject"].isin(values.index), reason)


def open_roster(source: CohortOrTable, key: Path | None, execution: Execution) -> Roster:
    if isinstance(source, Path | str) and Path(source).is_dir():
        source = Cohort.read(Path(source).absolute(), "cohort", execution.exclude)
    table = source.table if isinstance(source, Cohort) else _features(source, bool(execution.exclude))
    person = pd.Series(table["subject"].to_numpy(), table["subject"].to_numpy(), object)
    if key:
        links = open_table(key)
        if not (links.find("subject") and links.find("patient_id")):
            raise CardioformError(f"{links.name} is no key: it lacks a subject or patient_id column.")
        linked = join(person, links.read(["subject", "patient_id"]), "subject")["patient_id"]
        person = linked[linked != ""].reindex(person.index).fillna(person)
    names = execution.report_withdrawn([*person.index, *person])
    withdrawn = person.index[person.index.isin(names) | person.isin(names)]
    cohort = source.without(withdrawn) if isinstance(source, Cohort) else None
    table, person = table.set_index(person.index).drop(withdrawn), person.drop(withdrawn)
    if cohort and "content_hash" not in table:
        table["content_hash"] = cohort.content_hashes()
    roster = Roster(cohort, table, person, pd.Series("", person.index))
    if execution.exclude:
        roster = roster.with_notes(f"Withdrawn subjects left out: {len(withdrawn)}.")
    return roster.excluding(table["status"].isin(["failed"]), "no usable heart") if "status" in table else roster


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
