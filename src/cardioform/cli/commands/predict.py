"""`cardioform predict`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from cardioform.cli.app import app
from cardioform.cli.console import finish
from cardioform.cli.options import CohortFolder, Device, Exclude, Jobs, Model, Overwrite, Scheduler, execution
from cardioform.cli.outcome_options import Prevalence, Show, expand
from cardioform.study.questions import Outcome, listed


@app.command()
@expand(Outcome)
def predict(
    cohort: CohortFolder,
    options: Outcome,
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
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    device: Device = None,
    exclude: Exclude = None,
    overwrite: Overwrite = False,
) -> None:
    """Give each subject's risk and what drove it. With outcomes, also score the frozen model."""
    from cardioform.study import predict as study

    out, run = out or cohort / "predictions.csv", execution(jobs, scheduler, overwrite, exclude, device)
    study.check_destination(out, [cohort, model, reference, options.outcomes, options.key, exclude], overwrite)
    prediction = study.predict(
        cohort,
        model,
        options,
        prevalence=prevalence,
        horizon_years=horizon,
        reference=reference,
        show=listed(show),
        execution=run,
    )
    study.save_prediction(prediction, out, overwrite)
    if prediction.validation:
        print(prediction.validation.summary())
    finish(prediction.table)
