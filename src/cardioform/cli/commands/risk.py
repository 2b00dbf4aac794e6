"""`cardioform evaluate` and `predict`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import cardioform as cf
from cardioform.cli.app import app
from cardioform.cli.console import finish
from cardioform.cli.options import AnyExecution, CohortFolder, Model
from cardioform.cli.outcome_options import Asked, Evaluating, Prevalence, Show
from cardioform.study.risk.options import listed


@app.command(place=35)
def evaluate(
    source: Annotated[Path, Argument(metavar="COHORT|FEATURES", help="A cohort, or a table of features.", exists=True)],
    options: Evaluating,
    execution: AnyExecution,
    out: Annotated[
        Path | None, Option("--out", "-o", help="A folder, or a .csv file. Give the cohort to have it in its report.")
    ] = None,
) -> None:
    """Compare ways to predict an outcome, by cross-validation."""
    from cardioform.study.risk.evaluate import evaluation_path
    from cardioform.study.risk.subjects import open_roster

    path = out and evaluation_path(out, [source, options.outcomes, options.key, *execution.inputs], execution.overwrite)
    evaluation = cf.evaluate(source, options, execution)
    if path:
        cohort = open_roster(source, options.key, execution).cohort if source.is_dir() else None
        cf.save_evaluation(evaluation, path, cohort, execution.overwrite)
    print(evaluation.summary())


@app.command(place=40)
def predict(
    cohort: CohortFolder,
    options: Asked,
    execution: AnyExecution,
    out: Annotated[
        Path | None, Option("--out", "-o", help="A CSV file.", show_default="COHORT/predictions.csv")
    ] = None,
    model: Model = "bundled:predictor",
    prevalence: Prevalence = None,
    horizon: Annotated[float | None, Option(metavar="YEARS", help="For a survival model: the risk by when.")] = None,
    reference: Annotated[
        Path | None, Option(metavar="COHORT", exists=True, help="Place the subjects on the map of this cohort.")
    ] = None,
    show: Show = None,
) -> None:
    """Give each subject's risk, class or number. With outcomes, also score the frozen model."""
    from cardioform.study.risk.predict import check_prediction_path

    out = out or cohort / "predictions.csv"
    check_prediction_path(
        out, [cohort, model, reference, options.outcomes, options.key, *execution.inputs], execution.overwrite
    )
    prediction = cf.predict(
        cohort,
        model,
        options,
        prevalence=prevalence,
        horizon_years=horizon,
        reference=reference,
        show=listed(show),
        execution=execution,
    )
    cf.save_prediction(prediction, out, execution.overwrite)
    if prediction.validation:
        print(prediction.validation.summary())
    finish(prediction.table)
