"""`cardioform evaluate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from cardioform.cli.app import app
from cardioform.cli.options import Device, Exclude, Jobs, Overwrite, Scheduler, execution
from cardioform.cli.outcome_options import expand
from cardioform.study.questions import EvaluationOptions


@app.command()
@expand(EvaluationOptions)
def evaluate(
    source: Annotated[Path, Argument(metavar="COHORT|FEATURES", help="A cohort, or a table of features.", exists=True)],
    options: EvaluationOptions,
    out: Annotated[
        Path | None, Option("--out", "-o", help="A folder, or a .csv file. Give the cohort to have it in its report.")
    ] = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    device: Device = None,
    exclude: Exclude = None,
    overwrite: Overwrite = False,
) -> None:
    """Compare ways to predict an outcome, by cross-validation."""
    from cardioform.study import evaluate as study
    from cardioform.study.roster import open_roster

    run = execution(jobs, scheduler, overwrite, exclude, device)
    inputs = [source, options.outcomes, options.key, exclude]
    path = out and study.check_destination(out, inputs, overwrite)
    evaluation = study.evaluate(source, options, run)
    if path:
        study.save_evaluation(evaluation, path, open_roster(source, options.key, run.exclude).cohort, overwrite)
    print(evaluation.summary())
    if evaluation.settings["failed"]:
        raise Exit(1)
