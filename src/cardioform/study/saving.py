"""Evaluations and predictions to their files."""

from pathlib import Path
from typing import TYPE_CHECKING

from cardioform.formats.cohort import Cohort
from cardioform.formats.evaluation import (
    beside,
    evaluation_files,
    explanation_files,
    write_evaluation,
    write_explanation,
)
from cardioform.formats.table import write_table
from cardioform.outcomes.evaluation import Evaluation
from cardioform.study.derived import record_derived
from cardioform.study.outputs import check_output

if TYPE_CHECKING:
    from cardioform.study.predict import Prediction


def evaluation_path(path: Path, inputs: list[Path | str | None], overwrite: bool) -> Path:
    """The file of scores for `--out`, which names it or its folder. It is refused if writing would lose anything."""
    path = path if path.suffix.lower() == ".csv" else path / "evaluation.csv"
    for file, begins in evaluation_files(path).items():
        check_output(file, begins, inputs, overwrite)
    return path


def save_evaluation(
    evaluation: Evaluation, out: Path | str, cohort: Cohort | None = None, overwrite: bool = False
) -> None:
    """Write into a folder, or to a .csv file and beside it. Give the cohort evaluated, for its report to show it."""
    path = evaluation_path(Path(out), [], overwrite)
    write_evaluation(evaluation, path)
    if cohort:
        record_derived(cohort, *(file for file in evaluation_files(path) if file.exists()))


def check_prediction_path(path: Path, inputs: list[Path | str | None], overwrite: bool) -> None:
    for file, begins in _files(path).items():
        check_output(file, begins, inputs, overwrite)


def save_prediction(prediction: "Prediction", out: Path | str, overwrite: bool = False) -> None:
    """Write the table to the CSV file `out`, and its explanation and any validation beside it."""
    check_prediction_path(path := Path(out), [prediction.cohort.folder], overwrite)
    for file in _files(path):
        file.unlink(missing_ok=True)
    if prediction.validation:
        write_evaluation(prediction.validation, beside(path, "validation.csv"))
    write_explanation(prediction.explanation, path)
    write_table(prediction.table, path)
    record_derived(prediction.cohort, *(file for file in _files(path) if file.exists()))


def _files(path: Path) -> dict[Path, str]:
    return {path: "subject,probability"} | explanation_files(path) | evaluation_files(beside(path, "validation.csv"))
