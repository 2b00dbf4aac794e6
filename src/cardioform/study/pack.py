"""Fitting and packing the shells that shape models are trained on."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from cardioform.anatomy.surface import fit_shells
from cardioform.errors import CardioformError
from cardioform.formats.cohort import Cohort, read_heart
from cardioform.formats.packed import write_packed
from cardioform.study.execution import Execution
from cardioform.study.outputs import check_output
from cardioform.study.runner import Result, Task, heart_tasks, run_stage


def pack_cohort(
    cohort: Cohort,
    out: Path | str,
    phases: Sequence[str] = (),
    surfaces: Sequence[str] = (),
    execution: Execution | None = None,
) -> pd.DataFrame:
    """Write the packed file `out`, and return each subject's status. Phases and surfaces default to the cohort's."""
    execution, out = execution or Execution(), Path(out)
    check_output(out, "", [cohort.folder])
    if out.exists() and not execution.overwrite:
        raise CardioformError(f"{out} exists. Choose another --out, or add --overwrite.")
    usual = cohort.layout()
    phases, surfaces = tuple(phases or usual[0]), tuple(surfaces or usual[1])
    out.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".packing-", dir=out.parent) as name:
        work = partial(_work, phases=phases, surfaces=surfaces)
        table = run_stage(work, heart_tasks(cohort), Path(name), "surfaces", {}, execution)
        subjects = list(table["subject"][table["status"] != "failed"])
        if not subjects:
            raise CardioformError(f"No heart is usable. The first: {table['message'].iloc[0]}")
        hashes = list(cohort.table.set_index("subject").loc[subjects, "content_hash"])
        write_packed(out, subjects, hashes, (np.load(Path(name) / f"{s}.npy") for s in subjects), phases, surfaces)
    return table


def _work(task: Task[Path], folder: Path, phases: tuple[str, ...], surfaces: tuple[str, ...]) -> Result:
    np.save(folder / f"{task.subject}.npy", fit_shells(read_heart(task.payload).select(phases, surfaces)).astype("f4"))
    return Result({})
