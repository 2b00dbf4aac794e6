"""Which of a person's rows in a table belongs to which of their scans, by date or by visit."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cardioform.errors import CardioformError
from cardioform.formats.tables.cells import dates, holds_dates, squeeze, texts
from cardioform.formats.tables.read import UserTable

NEAR_DAYS = 31
"""A scan this near the day of a visit is of that visit."""
_OF_SCAN = "(scan|study|mri?|cmr|exam|examination|imaging|acquisition)"
_SCAN_DATE = re.compile(f"{_OF_SCAN}date|date(of)?{_OF_SCAN}")
_VISIT_DATE = re.compile("visitdate|date(ofvisit)?")
_VISIT = re.compile("(visit|timepoint|session|wave)(number|no|nr|id|name|label)?|instance|(redcap)?eventname")
_NUMBERED = re.compile(r"(?:v|visit|ses|session|t|tp|timepoint|wave|instance)?[\W_]*0*(\d+)(?:[.,]0+)?")
_FIRST = re.compile("base(line)?|bl|pre(op|treatment)?|before|index|first|initial")
_LATER = re.compile("f(ollow)?up?|post(op|treatment)?|after|second|repeat")
_IN_NAME = r"(?i)^(.+?)[-_. ]((?:(?:ses|session|visit|follow)[-_])?[^-_. ]+)$"


@dataclass(frozen=True)
class VisitColumns:
    """The columns of a table that may tell one person's rows apart."""

    date: str | None = None
    visit: str | None = None
    of_scan: bool = False
    """Whether they surely describe a scan, even where no one has two rows."""

    @property
    def names(self) -> list[str]:
        return [name for name in (self.date, self.visit) if name]

    @classmethod
    def of(cls, table: UserTable, named: str | None = None) -> "VisitColumns":
        """The column that is `named`, or else those with the usual names."""
        if named:
            if not (found := table.find(named)):
                raise CardioformError(f"{table.name} has no column {named!r} for --visit.")
            return cls(found, None, True) if holds_dates(table.read([found])[found]) else cls(None, found, True)

        def first(pattern: re.Pattern[str]) -> str | None:
            return next((name for name in table.header if pattern.fullmatch(squeeze(name))), None)

        date, visit = first(_SCAN_DATE), first(_VISIT)
        return cls(date or first(_VISIT_DATE), visit, bool(date or visit))


def split_names(subjects: pd.Series) -> pd.DataFrame:
    """The `person` and `visit` in names such as p01_v2 or sub-01_ses-2."""
    return subjects.astype(object).str.extract(_IN_NAME).set_axis(["person", "visit"], axis=1)


def visit_numbers(people: pd.Series, order: pd.Series) -> pd.Series:
    """1 for each person's first scan, and so on. It is NaN for all the scans of someone who lacks any `order`."""
    return order.groupby(people).rank(method="dense").where(order.notna().groupby(people).transform("all") == 1)


def scan_days(cells: pd.Series) -> pd.Series:
    """Dates as counts of days."""
    return (pd.to_datetime(dates(cells.to_frame()).iloc[:, 0]) - pd.Timestamp(0)).dt.days.astype(float)


def match_visits(
    scans: pd.DataFrame, rows: pd.DataFrame, people: pd.Series, columns: VisitColumns
) -> tuple[pd.Series, str] | None:
    """For each scan, the index of each row that is of its visit; and what they were matched by, in words.

    `scans` have a `person`, and a `visit`, `day` and `order` where known. `people` says whose each row is.
    The result is None if the two have no means in common.
    """
    if columns.visit and (own := _labels(scans["visit"])).isin(set(_labels(rows[columns.visit]).dropna())).any():
        pairs, words = _pairs(scans["person"], own, people, _labels(rows[columns.visit])), columns.visit
    elif columns.date and scans["day"].notna().any():
        pairs = _pairs(scans["person"], scans["day"], people, scan_days(rows[columns.date]))
        return _nearest(pairs), f"{columns.date}, within {NEAR_DAYS} days"
    elif columns.visit and scans["order"].notna().any() and (order := _order(rows[columns.visit])) is not None:
        own, theirs = visit_numbers(scans["person"], scans["order"]), visit_numbers(people, order)
        # Where a scan or a row is missing, their order does not show which.
        whole = own.groupby(scans["person"]).transform("max") == scans["person"].map(theirs.groupby(people).max())
        pairs, words = _pairs(scans["person"], own.where(whole), people, theirs), f"the order of {columns.visit}"
    else:
        return None
    return pairs[pairs["own"] == pairs["theirs"]].set_index("scan")["row"], words


def _pairs(scanned: pd.Series, own: pd.Series, people: pd.Series, theirs: pd.Series) -> pd.DataFrame:
    """Each scan with each row of its person, where both have a value."""
    scans = pd.DataFrame({"person": scanned.astype(object), "own": own}).dropna().rename_axis("scan").reset_index()
    rows = pd.DataFrame({"person": people.astype(object), "theirs": theirs}).dropna().rename_axis("row").reset_index()
    return scans.merge(rows, on="person")


def _nearest(pairs: pd.DataFrame) -> pd.Series:
    """A scan and a row must each be the other's nearest, and the scan must not lie midway between two days."""
    gap = (pairs["own"] - pairs["theirs"]).abs()
    pairs = pairs[
        (gap <= NEAR_DAYS)
        & (gap == gap.groupby(pairs["scan"]).transform("min"))
        & (gap == gap.groupby(pairs["row"]).transform("min"))
    ]
    return pairs[pairs.groupby("scan")["theirs"].transform("nunique") == 1].set_index("scan")["row"]


def _labels(cells: pd.Series) -> pd.Series:
    """Equal for all spellings of a visit, such as 2, V02 and `visit 2`."""

    def label(text: str) -> str:
        return number[1] if (number := _NUMBERED.fullmatch(text.casefold())) else squeeze(text).removeprefix("ses")

    return texts(cells).astype(object).map(label, na_action="ignore").astype(object)


def _order(cells: pd.Series) -> pd.Series | None:
    """Numbers that rise from visit to visit, or None if the names do not show their order."""
    labels = _labels(cells)
    later = [label for label in labels.dropna().unique() if not _FIRST.fullmatch(label)]
    if len(later) == 1 and (_LATER.fullmatch(later[0]) or re.search(r"\d", later[0])):
        places = {later[0]: 1.0}
    else:
        parts = [match for label in later if (match := re.fullmatch(r"(\D*)(\d+)(\D*)", label))]
        # 6 months comes before 1 year, so all must be counted in one unit.
        if len(parts) < len(later) or len({(match[1], match[3].rstrip("s")) for match in parts}) > 1:
            return None
        places = {match[0]: float(match[2]) for match in parts}
    return labels.map(lambda label: places.get(label, -np.inf), na_action="ignore").astype(float)
