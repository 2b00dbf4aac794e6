"""Who had the outcome, by an outcomes table, a UK Biobank export or the cohort's own columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from cardioform.errors import CardioformError
from cardioform.formats.tables import biobank
from cardioform.formats.tables.cells import categories, numbers, numbers_or_none, squeeze, texts
from cardioform.formats.tables.read import UserTable, open_table
from cardioform.formats.tables.subject_ids import identity, join, participant
from cardioform.outcomes.biobank import DERIVED, derive
from cardioform.outcomes.stats.folds import link
from cardioform.outcomes.stats.labels import Labels
from cardioform.study.risk.options import Outcome, listed
from cardioform.study.risk.subjects import Roster

FEWEST_PEOPLE = 4
_MOST_LEVELS = 30
"""A column with more different values is no category."""
_LARGEST_IMBALANCE = 0.1  # between the classes' shares of one way of making hearts
_PER_YEAR = {"year": 1, "day": 365.25, "week": 365.25 / 7, "month": 12}
_LONGEST_YEARS = 40  # of any follow-up
_NO_ROW = "no row in the outcomes table"


@dataclass(frozen=True, eq=False, kw_only=True)
class Labelled(Roster):
    """A roster with its outcomes."""

    title: str
    known: pd.DataFrame
    """`event` (1, 0 or NaN) and for survival `time`, for every subject."""
    covariates: pd.DataFrame
    links: list[pd.Series]
    """Keys that are equal for the scans of one person."""

    def labels(self, fewest: int = FEWEST_PEOPLE) -> Labels:
        """Of the subjects kept, in the roster's order."""
        kept, survival = self.kept.to_numpy(), "time" in self.known
        known = self.known[kept]
        labels = Labels(
            known["event"].to_numpy() == 1, link(self.links)[kept], known["time"].to_numpy() if survival else None
        )
        cases, others = labels.people
        if cases < fewest or (others < fewest and not survival):
            reasons = "".join(f" {count}: {why}." for why, count in self.excluded[~kept].value_counts().items())
            raise CardioformError(
                f"Expected at least {fewest} people with the outcome and {fewest} without, got {cases} and {others}."
                + (reasons and f" Left out:{reasons}")
            )
        return labels

    def ledger(self) -> pd.DataFrame:
        """Every subject, its outcome, and why it was left out."""
        return pd.DataFrame({"subject": self.table["subject"], "excluded": self.excluded}).join(self.known)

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
    event, title = _events(cells[column], outcome)
    roster = roster.excluding(categories(cells[column]).isna(), "outcome missing")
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
    links = [roster.person.map(participant), *(categories(cells[name]) for name in [outcome.person] if name)]
    links += [texts(roster.table[name]) for name in roster.table.columns.intersection(["content_hash"])]
    encoded = [_covariate(cells[name], roster.kept) for name in listed(covariates)]
    columns = pd.concat([known[[]], *encoded], axis=1)
    return Labelled(**vars(roster), title=title, known=known, covariates=columns, links=links)


def in_years(labelled: Labelled, column: str) -> Labelled:
    """With times in years. They are taken to be so unless the column's name has another unit."""
    per_year = next((count for unit, count in _PER_YEAR.items() if unit in column.casefold()), 1)
    years = labelled.known["time"] / per_year
    if years[labelled.kept].max() > _LONGEST_YEARS:
        raise CardioformError(
            f"The times in {column} are too long to be years. Put days, weeks or months in the column's name."
        )
    return replace(labelled, known=labelled.known.assign(time=years))


def _events(cells: pd.Series, outcome: Outcome) -> tuple[pd.Series, str]:
    values = categories(cells)
    spelled = texts(cells).str.removesuffix(".0").groupby(values).first().to_dict() if values.notna().any() else {}
    found = ", ".join(list(spelled.values())[:12]) or "nothing"

    def chosen(words: str) -> list[str]:
        whole = list(categories(pd.Series([words])))
        wanted = whole if whole[0] in spelled else list(categories(pd.Series(listed(words))))
        if not wanted or set(wanted) - spelled.keys():
            raise CardioformError(f"The column {cells.name} does not hold {words!r}. It holds {found}.")
        return wanted

    if outcome.positive is None and spelled.keys() - {"0", "1"}:
        raise CardioformError(f"The column {cells.name} holds {found}. Say which is the outcome with --positive.")
    positive = chosen(outcome.positive or "1")
    negative = chosen(outcome.negative) if outcome.negative else [value for value in spelled if value not in positive]
    if set(positive) & set(negative):
        raise CardioformError("--positive and --negative name the same value.")
    # Such values as -1, 9 and `maybe` beside 0 and 1 are usually codes for a missing answer.
    if not outcome.negative and (len(negative) > _MOST_LEVELS or (positive == ["1"] and len(negative) > 1)):
        raise CardioformError(f"The column {cells.name} holds {found}. Say which are the controls with --negative.")
    event = values.isin(positive).astype(float).where(values.isin(positive + negative))
    if positive == ["1"] and negative in (["0"], []):
        return event, str(cells.name)
    sides = [", ".join(spelled[value] for value in side) for side in (positive, negative)]
    return event, "{} against {} ({})".format(*sides, cells.name)


def _covariate(cells: pd.Series, kept: pd.Series) -> pd.DataFrame:
    """A column of numbers, or one column for each label but the first."""
    if (values := numbers_or_none(cells)) is not None:
        return values.to_frame()
    levels = categories(cells).where(kept)
    if levels.nunique() > _MOST_LEVELS:
        raise CardioformError(
            f"The covariate {cells.name} has {levels.nunique()} labels, and at most {_MOST_LEVELS} fit."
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
    outcomes = derive(biobank.histories(rows, fields), end)
    asked = squeeze(outcome.target or outcome.event or "")
    if asked in map(squeeze, DERIVED):
        reason = outcomes["no_incident" if asked == squeeze("incident_mi") else "no_prevalent"]
        roster = roster.excluding(reason != "", reason)
    roster = roster.with_notes(f"Outcomes are derived from UK Biobank's fields, up to {end:%Y-%m-%d}.")
    for number, name in ((biobank.DEATH, "death"), (biobank.LOST, "loss to follow-up")):
        if not fields[number] and asked == squeeze("incident_mi"):
            roster = roster.with_warning(f"The export lacks field {number}, so no one is censored at {name}.")
    return roster, outcomes
