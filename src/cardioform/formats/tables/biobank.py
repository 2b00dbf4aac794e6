"""UK Biobank exports, under any of the spellings of their columns."""

import re
from collections import defaultdict
from functools import cache

import numpy as np
import pandas as pd

from cardioform.errors import CardioformError
from cardioform.formats.tables.cells import dates, squeeze, texts
from cardioform.formats.tables.read import UserTable
from cardioform.formats.tables.subject_ids import visit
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
_TITLED = re.compile(r"(.*?)(?:\|\s*instance (\d+)\s*)?(?:\|\s*array \d+)?", re.I)
_EARLIEST, _PLACEHOLDER = pd.Timestamp("1904-01-01"), pd.Timestamp("2037-07-07")


def fields(table: UserTable) -> dict[int, dict[str, int]]:
    """For each field that Cardioform uses: its columns, and the instance of each."""
    found: dict[int, dict[str, int]] = defaultdict(dict)
    for name in table.header:
        if match := _NUMBERED.fullmatch(name) or _TITLED.fullmatch(name):
            field = int(match[1]) if match.re is _NUMBERED else _BY_TITLE.get(squeeze(match[1]), 0)
            if field in _TITLES:
                found[field][name] = int(match[2] or 0)
    return found


def histories(rows: pd.DataFrame, found: dict[int, dict[str, int]]) -> pd.DataFrame:
    """What `outcomes.biobank.derive` needs, from the export's row for each scan, indexed by the scan's name."""
    visits = np.array([visit(subject) for subject in rows.index])
    for field, instance in ((MI_DATE, 0), *((f, i) for f in (VISIT_DATE, ILLNESS) for i in np.unique(visits))):
        if instance not in found[field].values():
            raise CardioformError(
                f"The export lacks instance {instance} of field {field} ({_TITLES[field]}). Export that too."
            )
    days = dates(rows[[name for field in (VISIT_DATE, MI_DATE, DEATH, LOST) for name in found[field]]])
    days = days.where((days > _EARLIEST) & (days != _PLACEHOLDER))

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
    table["interviewed"] = True
    for name, instance in found[ILLNESS_COUNT].items():
        table["interviewed"] &= texts(rows[name]).notna() | (instance != visits)
    return table


@cache
def _codes(cell: str) -> set[int]:
    """A cell holds a code or its words, or a list of either."""
    parts = re.split(r"[|;,]", re.sub(r"\(.*?\)|\.0+\b", "", cell))
    return {int(code) for part in map(squeeze, parts) if (code := _BY_WORDS.get(part, part)).isdecimal()}
