"""The subjects of a cohort or a features table, joined to the columns that a question needs."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from cardioform.errors import CardioformError
from cardioform.formats import biobank
from cardioform.formats.cells import squeeze, typed
from cardioform.formats.cohort import Cohort, read_cohort
from cardioform.formats.exclusions import Withdrawn
from cardioform.formats.subjects import identity, join
from cardioform.formats.user_table import UserTable, open_table
from cardioform.outcomes.biobank import DERIVED, derive
from cardioform.study.questions import Outcome

log = logging.getLogger(__name__)
Source: TypeAlias = Cohort | Path | str | pd.DataFrame
NO_ROW = "no row in the outcomes table"


@dataclass(eq=False)
class Roster:
    """Every subject but the withdrawn, by name, with why any of them is left out of the analysis."""

    cohort: Cohort | None
    table: pd.DataFrame
    person: pd.Series
    """May be a hospital's number for the patient, so it reaches no output."""
    excluded: pd.Series
    failed: int = 0
    """How many hearts could not be measured or encoded."""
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
        roster.table["content_hash"] = pd.Series({name: cohort.heart(name).content_hash() for name in cohort.subjects})
    if withdrawn:
        roster.notes.append(f"Withdrawn subjects left out: {len(stay) - sum(stay)}.")
    if "status" in table:
        roster.exclude(roster.table["status"].isin(["failed"]), "no usable heart")
    return roster


def gather(roster: Roster, names: Sequence[str], outcome: Outcome) -> pd.DataFrame:
    """These columns for every subject, from the outcomes table where it has them, else from the roster's own."""
    own, columns = open_table(roster.table), pd.DataFrame(index=roster.table.index)
    table = None if outcome.outcomes is None else open_table(outcome.outcomes)
    if table:
        columns = _joined(roster, table, names, outcome)
    elif outcome.controls == "paper" and not own.find("healthy_control"):
        raise CardioformError("--controls paper needs a UK Biobank export as --outcomes.")
    for name in (name for name in names if name not in columns):
        if not (found := own.find(name)):
            header = [*(table.header if table else ()), *own.header]
            raise CardioformError(f"There is no column {name!r}. The columns are {', '.join(header[:40])}.")
        columns[name] = roster.table.iloc[:, own.header.index(found)]
    return columns


def _features(source: Path | str | pd.DataFrame, need_names: bool) -> pd.DataFrame:
    table = open_table(source)
    rows, column = table.read([name for name in table.header if name]), table.subject_column
    rows = pd.DataFrame(
        {name: cells.astype(object) if name == column else typed(cells) for name, cells in rows.items()}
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


def _joined(roster: Roster, table: UserTable, names: Sequence[str], outcome: Outcome) -> pd.DataFrame:
    column = (outcome.key and table.find("patient_id")) or table.subject_column
    if not column:
        raise CardioformError(f"{table.name} has no subject column. Name one `subject`, `id` or `eid`.")
    direct = {name: found for name in names if (found := table.find(name))}
    derived = {name: own for name in names for own in DERIVED if name not in direct and squeeze(name) == squeeze(own)}
    fields = biobank.fields(table) if derived else {}
    from_biobank = biobank.VISIT_DATE in fields or biobank.MI_DATE in fields
    extra = [name for columns in fields.values() for name in columns] if from_biobank else []
    wanted, everyone = {identity(name) for name in (*roster.person, *roster.table.index)}, set()

    def keep(name: str) -> bool:
        everyone.add(name := identity(name))
        return name in wanted

    whole = table.read([column, *direct.values(), *extra], keep)
    rows = join(roster.person, whole, column)
    if outcome.key and rows.empty:
        rows = join(roster.table["subject"], whole, column)
    if rows.empty:
        raise CardioformError(
            f"No subject, such as {next(iter(roster.table.index), 'none')}, is in the column {column} of {table.name}. "
            "Use the same names in both, or for DICOM give --key."
        )
    spare = len(everyone - wanted - {"", identity(column)})
    missing = ~roster.table["subject"].isin(rows.index)
    roster.exclude(missing, NO_ROW)
    roster.notes.append(f"Not matched: {missing.sum()} subjects with no row, and {spare} rows with no subject.")
    columns = pd.DataFrame({name: rows[found] for name, found in direct.items()}, roster.table.index)
    if from_biobank:
        outcomes = _derived(roster, rows, fields, outcome)
        columns = columns.assign(**{name: outcomes[own] for name, own in derived.items()})
    return columns


def _derived(roster: Roster, rows: pd.DataFrame, fields: dict[int, dict[str, int]], outcome: Outcome) -> pd.DataFrame:
    end = pd.to_datetime(outcome.study_end or "", format="%Y-%m-%d", errors="coerce")
    if pd.isna(end):
        raise CardioformError(
            "A UK Biobank export needs --study-end YYYY-MM-DD, the day to which its records are complete."
        )
    outcomes = derive(biobank.histories(rows, fields), end)
    asked = squeeze(outcome.target or outcome.event or "")
    if asked in map(squeeze, DERIVED):
        reason = outcomes["no_incident" if asked == squeeze("incident_mi") else "no_prevalent"]
        roster.exclude(reason != "", reason)
    roster.notes.append(f"Outcomes are derived from UK Biobank's fields, up to {end:%Y-%m-%d}.")
    for number, name in ((biobank.DEATH, "death"), (biobank.LOST, "loss to follow-up")):
        if not fields[number] and asked == squeeze("incident_mi"):
            roster.warn(f"The export lacks field {number}, so no one is censored at {name}.")
    return outcomes
