"""Cohorts to codes."""

from functools import partial
from pathlib import Path

import pandas as pd

from cardioform.formats.folders.cohort import Cohort, read_heart
from cardioform.formats.folders.model import StoredModel
from cardioform.formats.folders.stage import usable
from cardioform.formats.tables.codes import UNREFINED
from cardioform.formats.tables.write import write_table
from cardioform.models.loader import ShapeModel, model_for, shared_vae
from cardioform.runner.execution import Execution
from cardioform.runner.outputs import check_output, record_derived
from cardioform.runner.stage import cached_stage
from cardioform.runner.tasks import Result, Task, heart_tasks
from cardioform.study.hearts.surfaces import fit_cohort, read_shells


def cohort_codes(
    cohort: Cohort, model: ShapeModel = "vae", refine: bool = True, execution: Execution | None = None
) -> pd.DataFrame:
    """`subject`, `status`, `message`, `z01`..., `chamfer_mm` and `model`, with no code for a subject that failed.

    Codes are kept in a hidden folder of the cohort, so each heart is encoded once by each model.
    """
    execution, stored = execution or Execution(), model_for(cohort, model)
    layout, fitted = stored.architecture, None
    if (refinable := layout["decoder"]["modes"] > 0) and refine:
        fitted = fit_cohort(cohort, layout["phases"], layout["surfaces"], execution)
        if not fitted.subjects:
            return fitted.table.assign(model=stored.hash)
    tasks = [
        Task(task.subject, task.fingerprint, (task.payload, fitted and fitted.path(task.subject)))
        for task in heart_tasks(cohort.only(fitted.subjects) if fitted else cohort)
    ]
    work = partial(_work, model=stored, device=execution.device)
    table = cached_stage(work, tasks, cohort.folder, "codes", (stored.hash, bool(fitted)), execution).table
    if fitted:
        every = fitted.table.set_index("subject")[["status", "message"]]
        table = table.set_index("subject").reindex(every.index).fillna(every).reset_index()
    return table.assign(model=stored.hash + UNREFINED * (refinable and not refine))


def encode_cohort(
    cohort: Cohort, out: Path | str, model: ShapeModel = "vae", refine: bool = True, execution: Execution | None = None
) -> pd.DataFrame:
    """`cohort_codes`, also written to the CSV `out` without the subjects that failed."""
    out, execution = Path(out), execution or Execution()
    inputs = [cohort.folder, None if isinstance(model, StoredModel) else model, *execution.inputs]
    check_output(out, "subject,z01", inputs, execution.overwrite)
    table = cohort_codes(cohort, model, refine, execution)
    if len(done := usable(table)):
        write_table(done.drop(columns=["status", "message"]), out)
        record_derived(cohort, out)
    return table


def _work(task: Task[tuple[Path, Path | None]], folder: Path, model: StoredModel, device: str | None) -> Result:
    from cardioform.shape.codes import code_names, decode, encode, reconstruction_error_mm

    network, heart, fitted = shared_vae(model, device), read_heart(task.payload[0]), task.payload[1]
    code = encode(network, heart, bool(fitted), read_shells(fitted, len(network.config.phases)) if fitted else None)
    error = reconstruction_error_mm(heart, decode(network, code)).mean()
    values = zip([*code_names(len(code)), "chamfer_mm"], [*code, error], strict=True)
    return Result({name: round(float(value), 4) for name, value in values})
