"""Cohorts to codes."""

from functools import partial
from pathlib import Path

import pandas as pd

from cardioform.errors import CardioformError
from cardioform.formats.cohort import Cohort, read_heart
from cardioform.formats.model import StoredModel
from cardioform.formats.table import write_table
from cardioform.study.execution import Execution
from cardioform.study.outputs import check_output, record_derived
from cardioform.study.runner import Result, Task, heart_tasks, map_subjects
from cardioform.study.shape_model import ShapeModel, shared_vae, stored_vae


def model_for(cohort: Cohort, model: ShapeModel = "vae") -> StoredModel:
    """The model, refused if it needs what the cohort's hearts lack. With no ES, `vae` means the bundled ED model."""
    phases, surfaces = cohort.layout()
    stored = stored_vae("vae-ed" if model == "vae" and "ES" not in phases else model)
    if missing := {*stored.architecture["phases"], *stored.architecture["surfaces"]} - {*phases, *surfaces}:
        raise CardioformError(
            f"The shape model needs {', '.join(sorted(missing))}, which these hearts lack. "
            "Train one on them with `cardioform train vae`, and give it as --model."
        )
    return stored


def cohort_codes(
    cohort: Cohort, model: ShapeModel = "vae", refine: bool = True, execution: Execution | None = None
) -> pd.DataFrame:
    """`subject`, `status`, `message`, `z01`..., `chamfer_mm` and `model`, with no code for a subject that failed.

    Codes are kept in a hidden folder of the cohort, so each heart is encoded once by each model.
    """
    execution, stored = execution or Execution(), model_for(cohort, model)
    work = partial(_work, model=stored, refine=refine, device=execution.device)
    kept = cohort.folder / f"codes-{stored.hash}{'' if refine else '-unrefined'}"
    table = map_subjects(work, heart_tasks(cohort), kept, "codes", {"model": stored.hash, "refine": refine}, execution)
    return table.assign(model=stored.hash)


def encode_cohort(
    cohort: Cohort, out: Path | str, model: ShapeModel = "vae", refine: bool = True, execution: Execution | None = None
) -> pd.DataFrame:
    """`cohort_codes`, also written to the CSV `out` without the subjects that failed."""
    out, execution = Path(out), execution or Execution()
    check_output(
        out, "subject,z01", [cohort.folder, None if isinstance(model, StoredModel) else model], execution.overwrite
    )
    table = cohort_codes(cohort, model, refine, execution)
    done = table[table["status"] != "failed"]
    if len(done):
        write_table(done.drop(columns=["status", "message"]), out)
        record_derived(cohort, out)
    return table


def _work(task: Task[Path], folder: Path, model: StoredModel, refine: bool, device: str | None) -> Result:
    from cardioform.shape.codes import code_names, decode, encode, reconstruction_error_mm

    network, heart = shared_vae(model, device), read_heart(task.payload)
    code = encode(network, heart, refine)
    error = reconstruction_error_mm(heart, decode(network, code)).mean()
    values = zip([*code_names(len(code)), "chamfer_mm"], [*code, error], strict=True)
    return Result({name: round(float(value), 4) for name, value in values})
