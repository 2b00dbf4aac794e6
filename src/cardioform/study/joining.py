"""Joining a roster to the columns that a question needs, from an outcomes table or a UK Biobank export."""

from collections.abc import Sequence

import pandas as pd

from cardioform.errors import CardioformError
from cardioform.formats import biobank
from cardioform.formats.cells import squeeze
from cardioform.formats.subjects import identity, join
from cardioform.formats.user_table import UserTable, open_table
from cardioform.outcomes.biobank import DERIVED, derive
from cardioform.study.questions import Outcome
from cardioform.study.roster import Roster

_NO_ROW = "no row in the outcomes table"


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
    roster.exclude(missing, _NO_ROW)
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
