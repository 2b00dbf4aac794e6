"""When two spellings name one participant."""

import re
import unicodedata

import pandas as pd

from cardioform.errors import CardioformError

_SCAN = re.compile(r"(\d{7})_\d{5}_(\d)_\d+")
IMAGING_VISIT = 2


def identity(subject: str) -> str:
    """The name without what spreadsheets and typists change, and for a UK Biobank scan folder its participant."""
    if subject.isascii() and subject.isdecimal():
        return subject.lstrip("0") or "0"
    name = unicodedata.normalize("NFKC", subject).strip().lstrip("'").casefold()
    if scan := _SCAN.fullmatch(name):
        return scan[1]
    if re.fullmatch(r"\d([ ,.'])\d{3}\1\d{3}", name):
        return re.sub(r"\D", "", name)
    whole = re.fullmatch(r"0*(\d+)(?:[.,]0+)?", name)
    return whole[1] if whole else name


def visit(subject: str) -> int:
    """The UK Biobank instance of a scan: that in its name, else the first imaging visit, and never recruitment."""
    scan = _SCAN.fullmatch(subject)
    return max(int(scan[2]), IMAGING_VISIT) if scan else IMAGING_VISIT


def participant(subject: str) -> str:
    scan = _SCAN.fullmatch(subject)
    return scan[1] if scan else subject


def join(names: pd.Series, table: pd.DataFrame, column: str) -> pd.DataFrame:
    """The row of `table` for each of `names`, under their index. Names with no row are left out.

    A name is looked up exactly. Failing that it is looked up by `identity`, unless that could be another subject's row.
    """
    own = table[column].astype(object)
    exact = names[names.isin(own)]
    loose, free = names[~names.isin(own)].dropna(), own[~own.isin(exact)]
    keys = loose.map(identity)
    keys = keys[loose.map(participant).groupby(keys).transform("nunique") == 1]
    # One scan's row says nothing of the same participant's other scan.
    free = free[
        ~free.str.fullmatch(_SCAN).astype(bool) | free.map(identity).isin(keys[loose.map(participant) == loose])
    ]
    found = []
    for wanted, offered in ((exact, own), (keys, free.map(identity))):
        offered = offered[offered.isin(wanted)]
        rows = table.loc[offered.index].astype(object).assign(**{column: offered}).drop_duplicates()
        if (twice := rows[column].duplicated()).any():
            raise CardioformError(
                f"The table has rows that disagree for {wanted[wanted == rows[column][twice].iloc[0]].index[0]}. "
                "Keep one row for each subject."
            )
        wanted = wanted[wanted.isin(offered)]
        found.append(rows.set_index(column, drop=False).loc[wanted].set_axis(wanted.index))
    return pd.concat(found)
