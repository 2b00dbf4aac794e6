"""UK Biobank exports, under any of the spellings of their columns."""

import re
from collections import defaultdict
from functools import cache

import numpy as np
import pandas as pd

from cardioform.errors import CardioformError
from cardioform.formats.tables.cells import dates, squeeze, texts
from cardioform.formats.tables.read import UserTable
from cardioform.formats.tables.subject_ids import IMAGING_VISIT, visit
from cardioform.formats.tables.visits import NEAR_DAYS
from cardioform.outcomes.biobank import HEART_ATTACK, ILLNESSES

VISIT_DATE, MI_DATE, MI_SOURCE, ILLNESS, ILLNESS_COUNT, DEATH, LOST = 53, 42000, 42001, 20002, 135, 40000, 191
_TITLES = {
    VISIT_DATE: "Date of attending assessment centre",
    MI_DATE: "Date of myocardial infarction",
    MI_SOURCE: "Source of myocardial infarction report",
    ILLNESS: "Non-cancer illness code, self-reported",
    ILLNESS_COUNT: "Number of self-reported non-cancer illnesses",
    DEATH: "Date of death",
    LOST: "Date lost to follow-up",
}
_BY_TITLE = {squeeze(title): field for field, title in _TITLES.items()}
_BY_WORDS = {squeeze(words): str(code) for code, words in ILLNESSES.items()}
_NUMBERED = re.compile(r"(?:participant\.)?(?:f\.?|x|p|[ns]_|ts_|\w+_f)?(\d+)(?:[-._ ]i?(\d+))?(?:[._]a?\d+)?", re.I)
_TITLED = re.compile(r"(.*?)(?:instance(\d+))?(?:array\d+)?")
"""A title once squeezed, since R writes points for its spaces and bars."""
_SPECIAL = pd.to_datetime(["1900-01-01", "1901-01-01", "1902-02-02", "1903-03-03", "1909-09-09", "2037-07-07"])
"""What UK Biobank writes for a date that is unknown, or cannot be true."""
_ORIGINS = (pd.Timestamp("1899-12-30"), pd.Timestamp("1970-01-01"))  # of a spreadsheet's day counts, and of R's
_FIRST_BIRTH, _FIRST_EVENT, _FIRST_VISIT = (pd.Timestamp(year, 1, 1) for year in (1930, 1960, 2006))
_COUNT = re.compile(r"-?\d{3,5}(?:\.\d*)?")
_UNKNOWN = -1


def fields(table: UserTable) -> dict[int, dict[str, int]]:
    """For each field that Cardioform uses: its columns, and the instance of each."""
    found: dict[int, dict[str, int]] = defaultdict(dict)
    for name in table.header:
        if match := _NUMBERED.fullmatch(name) or _TITLED.fullmatch(squeeze(name)):
            field = int(match[1]) if match.re is _NUMBERED else _BY_TITLE.get(match[1], 0)
            if field in _TITLES:
                found[field][name] = int(match[2] or 0)
    return found


def histories(rows: pd.DataFrame, found: dict[int, dict[str, int]], scans: pd.DataFrame) -> pd.DataFrame:
    """What `outcomes.biobank.derive` needs, from the export's row for each scan.

    `scans` has each one's `name`, its `study_date`, and whether it is `keyed`: named by a key alone.
    """
    days = _days(rows, found)
    visits = _visits(scans, days, found[VISIT_DATE])
    instances = set(visits) - {_UNKNOWN} or {IMAGING_VISIT}
    for field, instance in ((MI_DATE, 0), *((f, i) for f in (VISIT_DATE, ILLNESS) for i in sorted(instances))):
        if instance not in found[field].values():
            raise CardioformError(
                f"The export lacks instance {instance} of field {field} ({_TITLES[field]}). Export that too."
            )

    def first(field: int) -> pd.Series:
        return pd.to_datetime(days[list(found[field])].min(axis=1))

    def given(field: int) -> pd.Series:
        """Words such as `unknown` in these fields still say that something happened."""
        cells = rows[list(found[field])].astype(str).apply(lambda column: column.str.casefold())
        return (~cells.isin(["", "na", "nan", "n/a", "#n/a", "null", "none", ".", "-"])).any(axis=1)

    table = pd.DataFrame({"mi": first(MI_DATE), "death": first(DEATH), "lost": first(LOST)})
    table["scan"] = pd.Series(pd.NaT, rows.index, days.dtypes.iloc[0])
    for name, instance in found[VISIT_DATE].items():
        table["scan"] = table["scan"].mask(visits == instance, days[name])
    table["mi_recorded"] = given(MI_DATE) | given(MI_SOURCE)
    table["end_unknown"] = (given(DEATH) & table["death"].isna()) | (given(LOST) & table["lost"].isna())
    table[["reported_mi", "reported_mi_later", "reported_illness"]] = False
    for name, instance in found[ILLNESS].items():
        codes = {cell: _codes(cell) for cell in rows[name].unique()}
        attack = rows[name].isin([cell for cell in codes if HEART_ATTACK in codes[cell]])
        table["reported_mi"] |= attack & (instance <= visits)
        table["reported_mi_later"] |= attack & (instance > visits)
        table["reported_illness"] |= rows[name].isin([c for c in codes if codes[c] & ILLNESSES.keys()]) & (
            instance <= visits
        )
    table["interviewed"], table["visit_known"] = True, visits != _UNKNOWN
    for name, instance in found[ILLNESS_COUNT].items():
        table["interviewed"] &= texts(rows[name]).notna() | (instance != visits)
    return table


def _days(rows: pd.DataFrame, found: dict[int, dict[str, int]]) -> pd.DataFrame:
    """The columns of dates, with NaT for UK Biobank's special ones."""
    parts = [_without_counts(rows[list(found[field])], field) for field in (VISIT_DATE, MI_DATE, DEATH, LOST)]
    days = dates(pd.concat(parts, axis=1))
    return days.where((days > _FIRST_BIRTH) & (days != _SPECIAL[-1]))


def _without_counts(cells: pd.DataFrame, field: int) -> pd.DataFrame:
    """With dates for one field's counts of days. The two origins are 70 years apart, so only one gives likely dates."""
    counts = {cell: float(cell) for cell in pd.unique(cells.to_numpy().ravel()) if _COUNT.fullmatch(cell)}
    if all(1900 <= count <= 2040 for count in counts.values()):  # Those may be years, which `dates` refuses.
        return cells

    def merit(days: pd.DatetimeIndex) -> int:
        return 2 * days.isin(_SPECIAL).sum() + ((days >= _FIRST_EVENT) & (days <= pd.Timestamp.now())).sum()

    days = max((origin + pd.to_timedelta(np.floor(list(counts.values())), "D") for origin in _ORIGINS), key=merit)
    earliest = _FIRST_BIRTH if field == MI_DATE else _FIRST_VISIT
    if not (days.isin(_SPECIAL) | ((days >= earliest) & (days <= _SPECIAL[-1]))).all():
        raise CardioformError(
            f"Field {field} ({_TITLES[field]}) holds a count of days that is neither R's nor a spreadsheet's. "
            "Save its dates as YYYY-MM-DD."
        )
    written = dict(zip(counts, days.strftime("%Y-%m-%d"), strict=True))
    return cells.astype(object).map(lambda cell: written.get(cell, cell))


def _visits(scans: pd.DataFrame, days: pd.DataFrame, columns: dict[str, int]) -> np.ndarray:
    """Each scan's instance: by its name; else by its date; else the participant's only imaging visit."""
    imaging = {name: instance for name, instance in columns.items() if instance >= IMAGING_VISIT}
    named = [visit(name) for name in scans["name"]]
    scanned = dates(scans["study_date"].where(pd.isna(named), "").to_frame())["study_date"]
    # An export with one instance does not show who came again.
    only_visit = (days[list(imaging)].notna().sum(axis=1) == 1) & (len(set(imaging.values())) > 1)
    visits = pd.Series(_UNKNOWN, scans.index)
    for name, instance in imaging.items():
        near = (days[name] - scanned).abs() <= pd.Timedelta(days=NEAR_DAYS)
        visits = visits.mask(near | (scanned.isna() & only_visit & days[name].notna()), instance)
    visits = visits.where(scans["keyed"], IMAGING_VISIT)
    return np.array([own or found for own, found in zip(named, visits, strict=True)])


@cache
def _codes(cell: str) -> set[int]:
    """A cell holds a code or its words, or a list of either."""
    parts = re.split(r"[|;,]", re.sub(r"\(.*?\)|\.0+\b", "", cell))
    return {int(code) for part in map(squeeze, parts) if (code := _BY_WORDS.get(part, part)).isdecimal()}
