"""The subjects whom `--where` chooses, and the outputs of the others, which it leaves alone."""

from collections.abc import Collection, Sequence
from pathlib import Path

import pandas as pd

from cardioform.errors import CardioformError
from cardioform.formats.folders.cohort import Cohort, heart_path
from cardioform.formats.tables.cells import squeeze
from cardioform.formats.tables.read import open_table
from cardioform.formats.tables.subject_ids import restored
from cardioform.formats.tables.where import chosen_rows, columns_in
from cardioform.formats.tables.write import read_table
from cardioform.runner.execution import Execution


def chosen(cohort: Cohort, execution: Execution) -> list[str]:
    """The subjects that meet `execution.where`, by columns of subjects.csv or measures.csv. All, if it is None."""
    if execution.where is None:
        return list(cohort.table["subject"])
    table = with_measures(cohort, columns_in(execution.where))
    return list(table["subject"][chosen_rows(table, execution.where)])


def with_measures(cohort: Cohort, names: Sequence[str]) -> pd.DataFrame:
    """The cohort's table, with those of the named columns that only its measures.csv has."""
    path, own = cohort.folder / "measures.csv", set(map(squeeze, cohort.table))
    if not ((names := [name for name in names if squeeze(name) not in own]) and path.is_file()):
        return cohort.table
    measures = open_table(path)
    if not (names := [found for name in names if (found := measures.find(name))]):
        return cohort.table
    rows = measures.read(["subject", *names]).astype(object).drop_duplicates("subject")
    rows["subject"] = restored(rows["subject"], set(cohort.table["subject"]))
    measured, written = set(rows["subject"]), path.stat().st_mtime
    hearts = {subject: heart_path(cohort.folder, subject) for subject in cohort.subjects}
    if late := [
        s for s, heart in hearts.items() if s not in measured or (heart.exists() and heart.stat().st_mtime > written)
    ]:
        raise CardioformError(
            f"{names[0]} is in measures.csv, which is out of date for {late[0]}. Run `measure` first."
        )
    return cohort.table.join(rows.set_index("subject"), on="subject")


def listed_in(path: Path, cohort: Cohort) -> set[str]:
    """Those of the cohort's subjects that have a row in this table, if there is one."""
    if not (path.is_file() and (table := open_table(path)).find("subject")):
        return set()
    subjects = set(cohort.table["subject"])
    return subjects & set(restored(table.read(["subject"])["subject"].astype(object), subjects))


def with_other_rows(
    table: pd.DataFrame, path: Path, subjects: Collection[str], execution: Execution, same: Sequence[str] = ()
) -> pd.DataFrame:
    """A table of the chosen `subjects`, with the rows of all others from the file that it is to replace.

    The two must agree in their columns, and in the values of those named as the `same`.
    """
    if execution.where is None or not path.is_file() or "subject" not in (earlier := read_table(path)):
        return table
    subjects = set(subjects)
    others = earlier[[name not in subjects and name not in execution.exclude for name in earlier["subject"]]]
    if others.empty:
        return table
    notes = {"status", "message"}
    if set(table) - notes != set(others) - notes or any(set(others[name]) != set(table[name]) for name in same):
        raise CardioformError(
            f"{path} holds {others['subject'].nunique()} other subjects, with other columns or settings. "
            "Choose another --out, or leave out --where."
        )
    whole = pd.concat([others, table], ignore_index=True).sort_values("subject", kind="stable", ignore_index=True)
    return whole.fillna({"status": "ok"})
