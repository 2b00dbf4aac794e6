"""`cardioform train predictor` and `cardioform train survival`."""

from typing import Annotated

from typer import Option

from cardioform.cli.app import train
from cardioform.cli.console import print_scores
from cardioform.cli.options import CohortFolder, From, How, MaxMinutes, Out, Seed, Steps
from cardioform.cli.outcome_options import Asked, Prevalence


@train.command()
def predictor(
    cohort: CohortFolder,
    out: Out,
    options: Asked,
    how: How,
    start: From = None,
    preset: Annotated[
        str, Option(help="default keeps the shape model's weights; full trains them all; paper does so from scratch.")
    ] = "default",
    prevalence: Prevalence = None,
    steps: Steps = None,
    max_minutes: MaxMinutes = None,
    seed: Seed = 0,
) -> None:
    """Train the multi-objective model on a binary outcome."""
    from cardioform.study.train.risk import train_predictor

    print_scores(
        train_predictor(
            cohort,
            out,
            options,
            start=start,
            preset=preset,
            prevalence=prevalence,
            steps=steps,
            seed=seed,
            max_minutes=max_minutes,
            execution=how,
        )
    )


@train.command()
def survival(cohort: CohortFolder, out: Out, options: Asked, how: How, start: From = None, seed: Seed = 0) -> None:
    """Fit Cox regression to the shape code."""
    from cardioform.study.train.risk import train_survival

    print_scores(train_survival(cohort, out, options, start=start, seed=seed, execution=how))
