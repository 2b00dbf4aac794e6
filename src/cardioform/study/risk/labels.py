"""Who had the outcome, by an outcomes table, a UK Biobank export or the cohort's own columns."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from cardioform.errors import CardioformError
from cardioform.formats.tables import biobank
from cardioform.formats.tables.cells import categories, numbers, numbers_or_none, squeeze, texts
from cardioform.formats.tables.codes import outside_code
from cardioform.formats.tables.read import UserTable, open_table
from cardioform.formats.tables.subject_ids import identity, join
from cardioform.outcomes.biobank import DERIVED, derive
from cardioform.outcomes.stats.labels import Labels
from cardioform.study.risk.classes import MOST_LEVELS, events
from cardioform.study.risk.options import PER_YEAR, Outcome, listed
from cardioform.study.risk.subjects import Roster

FEWEST_PEOPLE = 4
_LARGEST_IMBALANCE = 0.1  # between the classes' shares of one way of making hearts
_SPELLED = {
    "days": r".*days|day",
    "weeks": r".*weeks|week|wks?",
    "months": r".*months|month|mos?|mths?",
    "years": r".*years|year|yrs?",
}
_EIDS = ("eid", "feid", "participanteid")
_LONGEST_YEARS = 40  # of any follow-up
_NO_ROW = "no row in the outcomes table"


@dataclass(frozen=True, eq=False, kw_only=True)
class Labelled(Roster):
    """A roster with its outcomes."""

    title: str
    known: pd.DataFrame
    """`event` (1, 0 or NaN) and for survival `time`, for every subject."""
    covariates: pd.DataFrame

    def labels(self, fewest: int = FEWEST_PEOPLE) -> Labels:
        """Of the subjects kept, in the roster's order."""
        kept, survival = self.kept.to_numpy(), "time" in self.known
        known = self.known[kept]
        labels = Labels(
            known["event"].to_numpy() == 1, self.people.to_numpy()[kept], known["time"].to_numpy() if survival else None
        )
        cases, others = labels.people
        if cases < fewest or (others < fewest and not survival):
            raise CardioformError(
                f"Expected at least {fewest} people with the outcome and {fewest} without, got {cases} and {others}."
                + _left_out(self)
            )
        return labels

    def ledger(self) -> pd.DataFrame:
        """Every subject, why it was left out, its outcome, and its warning."""
        table = pd.DataFrame({"subject": self.table["subject"], "excluded": self.excluded})
        return table.join(self.known).assign(message=self.messages)

    def with_accounts(self) -> "Labelled":
        """With notes on who was left out, and warnings where the classes differ in anything but their hearts."""
        table, event, kept = self.table, self.known["event"], self.kept
        notes = [f"Left out, {why}: {count}." for why, count in self.excluded[~kept].value_counts().items()]
        status = table.get("status", pd.Series("", table.index))
        groups = {
            "Failed, and left out": status == "failed",
            "Used in spite of a warning": (status == "warning") & kept,
        }
        for words, who in groups.items():
            if who.any():
                notes.append(
                    f"{words}: {(event[who] == 1).sum()} with the outcome and {(event[who] == 0).sum()} without."
                )
        labelled = self.with_notes(*notes)
        for column in table.columns.intersection(["views", "base"]):
            shares = pd.crosstab(table[column][kept], event[kept], normalize="columns")
            if shares.shape[1] == 2 and (gap := shares[1] - shares[0]).abs().max() > _LARGEST_IMBALANCE:
                value = gap.abs().idxmax()
                labelled = labelled.with_warning(
                    f"The classes differ in {column}: it is {value} for {shares[1][value]:.0%} of those with the "
                    f"outcome and {shares[0][value]:.0%} of the others. A method may learn that, and not the disease."
                )
        return labelled


def _left_out(roster: Roster) -> str:
    reasons = "".join(f" {count}: {why}." for why, count in roster.excluded[~roster.kept].value_counts().items())
    return reasons and f" Left out:{reasons}"


def label(roster: Roster, outcome: Outcome, covariates: str | None = None) -> Labelled:
    """Read the outcome, and exclude the subjects for whom it, or a covariate, is not known."""
    column = outcome.target or outcome.event
    if not column:
        raise CardioformError("Say which outcome: --target COLUMN --positive VALUE, or --time COLUMN --event COLUMN.")
    healthy = "healthy_control" if outcome.controls == "paper" else None
    names = [name for name in (column, outcome.time, outcome.person, healthy) if name]
    if set(listed(covariates)) & {column, outcome.time}:
        raise CardioformError("The outcome cannot be one of its own covariates.")
    roster, cells = gather(roster, [*names, *listed(covariates)], outcome)
    if len(roster.excluded) and not roster.kept.any():
        raise CardioformError(f"No subject has an outcome.{_left_out(roster)}")
    event, unanswered, title = events(cells[column], outcome)
    roster = roster.excluding(unanswered, "outcome missing")
    roster = roster.excluding(event.isna(), "in neither class")
    known = pd.DataFrame({"event": event})
    if outcome.time:
        known["time"], title = numbers(cells[outcome.time]), f"time ({outcome.time}) to {title}"
        roster = roster.excluding(known["time"].isna(), "time missing")
        roster = roster.excluding(known["time"] <= 0, "time not after the scan")
    if healthy:
        roster = roster.excluding((event == 0) & (categories(cells[healthy]) != "1"), "not a healthy control")
        roster = roster.with_warning(
            "Only healthy controls are kept, as in the paper. This flatters the scores: real populations hold people "
            "with other diseases."
        )
    for name in listed(covariates):
        roster = roster.excluding(texts(cells[name]).isna(), f"{name} missing")
    if outcome.person:
        roster = roster.linked_by(categories(cells[outcome.person]))
    encoded = [covariate_columns(cells[name], roster.kept) for name in listed(covariates)]
    columns = pd.concat([known[[]], *encoded], axis=1).rename(columns=outside_code)
    return Labelled(**vars(roster), title=title, known=known, covariates=columns)


def with_people(roster: Roster, outcome: Outcome) -> Roster:
    """With the scans linked that are equal in the column `outcome.person`."""
    if not outcome.person:
        return roster
    return roster.linked_by(categories(gather(roster, [outcome.person], outcome)[1][outcome.person]))


def in_years(labelled: Labelled, outcome: Outcome) -> Labelled:
    """With times in years, from the unit that was given, or else that in their column's name."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", outcome.time or "")
    named = {unit for unit, pattern in _SPELLED.items() for word in words if re.fullmatch(pattern, word.casefold())}
    if not outcome.time_unit and len(named) != 1:
        raise CardioformError(
            f"The name {outcome.time} shows no one unit of time. Add --time-unit days, weeks, months or years."
        )
    unit = outcome.time_unit or named.pop()
    years = labelled.known["time"] / PER_YEAR[unit]
    if (longest := years[labelled.kept].max()) > _LONGEST_YEARS:
        raise CardioformError(
            f"As {unit}, the times in {outcome.time} reach {longest:.0f} years. Give their true unit with --time-unit."
        )
    return replace(labelled, known=labelled.known.assign(time=years))


def covariate_columns(cells: pd.Series, kept: pd.Series) -> pd.DataFrame:
    """A column of numbers, or one column for each label but the first."""
    if (values := numbers_or_none(cells)) is not None:
        return values.to_frame()
    levels = categories(cells).where(kept)
    if levels.nunique() > MOST_LEVELS:
        raise CardioformError(
            f"The covariate {cells.name} has {levels.nunique()} labels, and at most {MOST_LEVELS} fit."
        )
    return pd.get_dummies(levels, prefix=str(cells.name), drop_first=True, dtype=np.float64)


def gather(roster: Roster, names: Sequence[str], outcome: Outcome) -> tuple[Roster, pd.DataFrame]:
    """These columns for every subject, from the outcomes table where it has them, else from the roster's own."""
    own, columns = open_table(roster.table), pd.DataFrame(index=roster.table.index)
    table = None if outcome.outcomes is None else open_table(outcome.outcomes)
    if table:
        roster, columns = _joined(roster, table, names, outcome)
    elif outcome.controls == "paper" and not own.find("healthy_control"):
        raise CardioformError("--controls paper needs a UK Biobank export as --outcomes.")
    for name in (name for name in names if name not in columns):
        if not (found := own.find(name)):
            header = [*(table.header if table else ()), *own.header]
            raise CardioformError(f"There is no column {name!r}. The columns are {', '.join(header[:40])}.")
        columns[name] = roster.table.iloc[:, own.header.index(found)]
    return roster, columns


def _joined(roster: Roster, table: UserTable, names: Sequence[str], outcome: Outcome) -> tuple[Roster, pd.DataFrame]:
    column = (outcome.key and table.find("patient_id")) or table.subject_column
    if not column:
        raise CardioformError(f"{table.name} has no subject column. Name one `subject`, `id` or `eid`.")
    direct = {name: found for name in names if (found := table.find(name))}
    derived = {name: own for name in names for own in DERIVED if name not in direct and squeeze(name) == squeeze(own)}
    fields = biobank.fields(table) if derived else {}
    from_biobank = biobank.VISIT_DATE in fields or biobank.MI_DATE in fields
    extra = [name for columns in fields.values() for name in columns] if from_biobank else []
    # A scan's eid is in its folder's name. Its PatientID may be any other participant's eid.
    spellings = [roster.scans["name"], roster.table["subject"]]
    if squeeze(column) == "patientid" or not (from_biobank or squeeze(column) in _EIDS):
        spellings.insert(0, roster.scans["person"])
    wanted, everyone = {identity(name) for spelling in spellings for name in set(spelling)}, set()

    def keep(name: str) -> bool:
        everyone.add(name := identity(name))
        return name in wanted

    whole = table.read([column, *direct.values(), *extra], keep)
    rows = next(filter(len, (join(spelling, whole, column) for spelling in spellings)), None)
    if rows is None:
        raise CardioformError(
            f"No subject, such as {next(iter(roster.table.index), 'none')}, is in the column {column} of {table.name}. "
            "Use the same names in both, or for DICOM give --key."
        )
    spare = len(everyone - wanted - {"", identity(column)})
    missing = ~roster.table["subject"].isin(rows.index)
    roster = roster.excluding(missing, _NO_ROW)
    roster = roster.with_notes(f"Not matched: {missing.sum()} subjects with no row, and {spare} rows with no subject.")
    columns = pd.DataFrame({name: rows[found] for name, found in direct.items()}, roster.table.index)
    if from_biobank:
        roster, outcomes = _derived(roster, rows, fields, outcome)
        columns = columns.assign(**{name: outcomes[own] for name, own in derived.items()})
    return roster, columns


def _derived(
    roster: Roster, rows: pd.DataFrame, fields: dict[int, dict[str, int]], outcome: Outcome
) -> tuple[Roster, pd.DataFrame]:
    end = pd.to_datetime(outcome.study_end or "", format="%Y-%m-%d", errors="coerce")
    if pd.isna(end):
        raise CardioformError(
            "A UK Biobank export needs --study-end YYYY-MM-DD, the day to which its records are complete."
        )
    outcomes = derive(biobank.histories(rows, fields, roster.scans.loc[rows.index]), end)
    asked = squeeze(outcome.target or outcome.event or "")
    if asked in map(squeeze, DERIVED):
        reason = outcomes["no_incident" if asked == squeeze("incident_mi") else "no_prevalent"]
        roster = roster.excluding(reason != "", reason)
    roster = roster.with_notes(f"Outcomes are derived from UK Biobank's fields, up to {end:%Y-%m-%d}.")
    for number, name in ((biobank.DEATH, "death"), (biobank.LOST, "loss to follow-up")):
        if not fields[number] and asked == squeeze("incident_mi"):
            roster = roster.with_warning(f"The export lacks field {number}, so no one is censored at {name}.")
    return roster, outcomes
