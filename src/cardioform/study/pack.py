"""A cohort's shells, to train on."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from cardioform.errors import CardioformError
from cardioform.formats.cohort import Cohort
from cardioform.formats.packed import write_packed
from cardioform.study.execution import Execution
from cardioform.study.outputs import check_output
from cardioform.study.surfaces import Fitted, fit_cohort


def pack_cohort(
    cohort: Cohort,
    out: Path | str,
    phases: Sequence[str] = (),
    surfaces: Sequence[str] = (),
    execution: Execution | None = None,
) -> pd.DataFrame:
    """Write the packed file `out`, and return each subject's status. Phases and surfaces default to the cohort's."""
    execution, out = execution or Execution(), Path(out)
    check_output(out, "", [cohort.folder, *execution.inputs])
    if out.exists() and not execution.overwrite:
        raise CardioformError(f"{out} exists. Choose another --out, or add --overwrite.")
    fitted = fit_for_training(cohort, phases, surfaces, execution)
    hashes = list(cohort.only(fitted.subjects).content_hashes())
    write_packed(out, fitted.subjects, hashes, map(fitted.shells, fitted.subjects), fitted.phases, fitted.surfaces)
    return fitted.table[["subject", "status", "message"]]


def fit_for_training(cohort: Cohort, phases: Sequence[str], surfaces: Sequence[str], execution: Execution) -> Fitted:
    """`fit_cohort`, by default with the cohort's own phases and surfaces. At least one heart must succeed."""
    usual = cohort.layout()
    fitted = fit_cohort(cohort, phases or usual[0], surfaces or usual[1], execution)
    if not fitted.subjects:
        raise CardioformError(f"No heart is usable. The first: {fitted.table['message'].iloc[0]}")
    return fitted
