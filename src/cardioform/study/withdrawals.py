"""Who each subject is, so that a withdrawal under any of a person's names reaches them."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from cardioform.formats.scans.dicom import identities
from cardioform.formats.scans.reader import SubjectFiles
from cardioform.formats.tables.key import write_key
from cardioform.runner.execution import Execution


def identify(
    sources: Sequence[SubjectFiles],
    out: Path,
    execution: Execution,
    key: Path | None = None,
    series: Path | None = None,
) -> Execution:
    """The execution that also withdraws the studies of withdrawn PatientIDs. Writes the key."""
    if (key or execution.exclude) and len(who := identities(sources)):
        gone = [row.subject in execution.exclude or row.patient_id in execution.exclude for row in who.itertuples()]
        execution = replace(execution, exclude={*execution.exclude, *who["subject"][gone]})
        if key:
            write_key(who[~pd.Series(gone)], key, out)
    return execution
