"""The main job: from any input to a cohort, its codes, an evaluation and a report."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from cardioform.errors import CardioformError
from cardioform.formats.cohort import Cohort, read_cohort
from cardioform.formats.user_table import open_table
from cardioform.outcomes.evaluation import Evaluation
from cardioform.study.encode import encode_cohort
from cardioform.study.evaluate import evaluate
from cardioform.study.execution import Execution
from cardioform.study.lock import locked
from cardioform.study.questions import EvaluationOptions
from cardioform.study.reconstruct import reconstruct_cohort
from cardioform.study.report import write_report
from cardioform.study.saving import evaluation_path, save_evaluation
from cardioform.study.shape_model import stored_vae, suited_model
from cardioform.study.subject import ReconstructionOptions
from cardioform.study.virtual import load_settings

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Simulating:
    """How `run` simulates."""

    settings: Path | None = None
    first: int | None = None
    """Only this many subjects."""


@dataclass(frozen=True, eq=False)
class Study:
    cohort: Cohort
    statuses: pd.DataFrame
    """Each subject's `status`, which is `failed` if any stage failed it."""
    codes: pd.DataFrame | None
    evaluation: Evaluation | None
    report: Path


def run(
    source: Path | str,
    out: Path | str,
    question: EvaluationOptions | None = None,
    reconstruction: ReconstructionOptions | None = None,
    simulating: Simulating | None = None,
    execution: Execution | None = None,
    series: Path | None = None,
    remarks: dict[str, Any] | None = None,
) -> Study:
    """Reconstruct, encode, evaluate if `question` names an outcome, simulate if asked, and report, all into `out`."""
    question, execution, out = question or EvaluationOptions(), execution or Execution(), Path(out)
    _check(question, simulating)
    reconstruct_cohort(source, out, reconstruction, execution, question.key, series, remarks)
    with locked(out):
        return _analyse(read_cohort(out), out, question, simulating, execution)


def _analyse(
    cohort: Cohort, out: Path, question: EvaluationOptions, simulating: Simulating | None, execution: Execution
) -> Study:
    if not cohort.subjects:
        raise CardioformError(f"No subject could be reconstructed. The causes are in {out / 'subjects.csv'}.")
    codes = None
    if stored := suited_model(cohort, question.model):
        codes = encode_cohort(cohort, cohort.folder / "latents.csv", stored, execution=execution)
    else:
        log.warning(
            "No bundled shape model fits these hearts, so there are no codes. `train vae` makes one for --model."
        )
    stages, evaluation = [cohort.table, codes], None
    if simulating:
        from cardioform.study.simulate import simulate_all

        chosen = cohort if simulating.first is None else cohort.only(cohort.subjects[: simulating.first])
        folder = out / "simulation"
        stages.append(simulate_all(chosen, folder, execution, settings=simulating.settings))
    try:
        if question.asked:
            table = question.outcomes if isinstance(question.outcomes, Path | str) else None
            path = evaluation_path(out, [table, question.key, *execution.inputs], execution.overwrite)
            joined = question if question.key and question.key.exists() else replace(question, key=None)
            evaluation = evaluate(cohort, joined, execution)
            save_evaluation(evaluation, path, cohort, execution.overwrite)
    except CardioformError:
        # The hearts are worth seeing even if the question cannot be answered.
        write_report(cohort, out / "report.html", model=question.model, execution=execution)
        raise
    report = write_report(cohort, out / "report.html", model=question.model, execution=execution)
    failed = {s for stage in stages if stage is not None for s in stage["subject"][stage["status"] == "failed"]}
    statuses = cohort.table[["subject"]].assign(
        status=cohort.table["status"].mask(cohort.table["subject"].isin(failed), "failed")
    )
    return Study(cohort, statuses, codes, evaluation, report)


def _check(question: EvaluationOptions, simulating: Simulating | None) -> None:
    """Refuse now what would otherwise be refused only after hours of reconstruction."""
    stored_vae(question.model)
    if question.outcomes is not None:
        columns = open_table(question.outcomes).header
        if not question.asked:
            raise CardioformError(
                f"Name the outcome with --target, or with --time and --event. The table has {', '.join(columns[:12])}."
            )
    if simulating:
        load_settings(simulating.settings)
