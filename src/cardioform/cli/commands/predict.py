"""`cardioform predict`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from cardioform.cli.app import app
from cardioform.cli.console import finish
from cardioform.cli.options import (
    CohortFolder,
    How,
    Model,
)
from cardioform.cli.outcome_options import Asked, Prevalence, Show
from cardioform.study.risk.options import listed


@app.command()
def predict(
    cohort: CohortFolder,
    options: Asked,
    how: How,
    out: Annotated[
        Path | None, Option("--out", "-o", help="A CSV file.", show_default="COHORT/predictions.csv")
    ] = None,
    model: Model = "predictor",
    prevalence: Prevalence = None,
    horizon: Annotated[float | None, Option(metavar="YEARS", help="For a survival model: the risk by when.")] = None,
    reference: Annotated[
        Path | None, Option(metavar="COHORT", exists=True, help="Place the subjects on the map of this cohort.")
    ] = None,
    show: Show = None,
) -> None:
    """Give each subject's risk and what drove it. With outcomes, also score the frozen model."""
    from cardioform.study.risk.predict import check_prediction_path, predict, save_prediction

    out = out or cohort / "predictions.csv"
    check_prediction_path(out, [cohort, model, reference, options.outcomes, options.key, *how.inputs], how.overwrite)
    prediction = predict(
        cohort,
        model,
        options,
        prevalence=prevalence,
        horizon_years=horizon,
        reference=reference,
        show=listed(show),
        execution=how,
    )
    save_prediction(prediction, out, how.overwrite)
    if prediction.validation:
        print(prediction.validation.summary())
    finish(prediction.table)
