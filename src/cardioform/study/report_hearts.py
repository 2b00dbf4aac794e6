"""Choosing the hearts that a report draws, and reading them."""

from collections.abc import Sequence

import pandas as pd

from cardioform.anatomy.heart import key_phases
from cardioform.anatomy.surface import fit_shells
from cardioform.errors import CardioformError, tell_failure
from cardioform.formats.cohort import Cohort, heart_path, read_heart
from cardioform.formats.slices import read_slices, slices_path
from cardioform.reconstruction.outlines import trace
from cardioform.report.hearts import Drawn
from cardioform.report.section import spaced
from cardioform.study.execution import Execution

_WARNINGS = 3


def choose_hearts(usable: pd.DataFrame, count: int, show: Sequence[str]) -> list[str]:
    by_size = usable.sort_values("lv_edv_ml", kind="stable") if "lv_edv_ml" in usable else usable
    warned = spaced(list(by_size["subject"][by_size["status"] == "warning"]), min(_WARNINGS, count // 4))
    rest = spaced([subject for subject in by_size["subject"] if subject not in warned], count - len(warned))
    return list(dict.fromkeys([*show, *sorted(warned + rest)]))


def drawn_hearts(cohort: Cohort, subjects: list[str], execution: Execution) -> tuple[dict[str, Drawn], list[str]]:
    drawn, unreadable, rows = {}, [], cohort.table.set_index("subject", drop=False)
    for done, subject in enumerate(subjects, 1):
        try:
            heart = read_heart(heart_path(cohort.folder, subject))
            heart = heart.select(key_phases(heart.phases))
            path = slices_path(cohort.folder, subject)
            slices = [piece for piece in read_slices(path) if piece.phase in heart.phases] if path.exists() else []
            drawn[subject] = Drawn(rows.loc[subject], heart, fit_shells(heart), trace(slices).curves if slices else ())
        except CardioformError as error:
            unreadable.append(f"{subject}: {error}")
            tell_failure(subject, error)
        execution.progress("Drawing hearts", done, len(subjects), "")
    return drawn, unreadable
