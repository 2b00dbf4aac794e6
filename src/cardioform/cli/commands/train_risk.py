"""`cardioform train predictor` and `cardioform train survival`."""

from typing import Annotated

from typer import Option

from cardioform.cli.app import train
from cardioform.cli.options import (
    CohortFolder,
    Device,
    Exclude,
    From,
    Jobs,
    MaxMinutes,
    Out,
    Overwrite,
    Scheduler,
    Seed,
    execution,
)
from cardioform.cli.outcome_options import Prevalence, expand
from cardioform.study.questions import Outcome


@train.command()
@expand(Outcome)
def predictor(
    cohort: CohortFolder,
    out: Out,
    options: Outcome,
    start: From = None,
    preset: Annotated[
        str, Option(help="default keeps the shape model's weights; full trains them all; paper does so from scratch.")
    ] = "default",
    prevalence: Prevalence = None,
    steps: Annotated[int | None, Option(min=1, help="The most steps to take.", show_default="the preset's")] = None,
    max_minutes: MaxMinutes = None,
    seed: Seed = 0,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    device: Device = None,
    exclude: Exclude = None,
    overwrite: Overwrite = False,
) -> None:
    """Train the multi-objective model on a binary outcome."""
    from cardioform.study.train_risk import train_predictor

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
        execution=execution(jobs, scheduler, overwrite, exclude, device),
    )


@train.command()
@expand(Outcome)
def survival(
    cohort: CohortFolder,
    out: Out,
    options: Outcome,
    start: From = None,
    seed: Seed = 0,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    device: Device = None,
    exclude: Exclude = None,
    overwrite: Overwrite = False,
) -> None:
    """Fit Cox regression to the shape code."""
    from cardioform.study.train_risk import train_survival

    run = execution(jobs, scheduler, overwrite, exclude, device)
    train_survival(cohort, out, options, start=start, seed=seed, execution=run)
