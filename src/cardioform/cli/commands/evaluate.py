"""`cardioform evaluate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cardioform.cli.app import app
from cardioform.cli.options import (
    How,
)
from cardioform.cli.outcome_options import Evaluating


@app.command()
def evaluate(
    source: Annotated[Path, Argument(metavar="COHORT|FEATURES", help="A cohort, or a table of features.", exists=True)],
    options: Evaluating,
    how: How,
    out: Annotated[
        Path | None, Option("--out", "-o", help="A folder, or a .csv file. Give the cohort to have it in its report.")
    ] = None,
) -> None:
    """Compare ways to predict an outcome, by cross-validation."""
    from cardioform.study.risk.evaluate import evaluate, evaluation_path, save_evaluation
    from cardioform.study.risk.subjects import open_roster

    path = out and evaluation_path(out, [source, options.outcomes, options.key, *how.inputs], how.overwrite)
    evaluation = evaluate(source, options, how)
    if path:
        cohort = open_roster(source, options.key, how.exclude).cohort if source.is_dir() else None
        save_evaluation(evaluation, path, cohort, how.overwrite)
    print(evaluation.summary())
