"""`cardioform train completion`."""

from typing import Annotated

from typer import Option

from cardioform.cli import options
from cardioform.cli.app import train


@train.command("completion")
def train_completion(
    cohort: options.CohortFolder,
    out: options.Out,
    steps: Annotated[int, Option(min=1, help="Batches to train on.")] = 1600,
    validate: Annotated[
        str | None, Option(metavar="PATTERN", help="The subjects that choose the weights.", show_default="a tenth")
    ] = None,
    licence: Annotated[str | None, Option(help="The terms to record in the model.")] = None,
    start: options.From = None,
    seed: options.Seed = 0,
    max_minutes: options.MaxMinutes = None,
    exclude: options.Exclude = None,
    jobs: options.Jobs = None,
    device: options.Device = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Train the network that completes contours to surfaces, on virtual scans of a cohort's hearts."""
    from cardioform.study.train_completion import train_completion

    execution = options.execution(jobs, overwrite=overwrite, exclude=exclude, device=device)
    train_completion(
        cohort,
        out,
        execution,
        steps=steps,
        validate=validate,
        start=start,
        seed=seed,
        licence=licence,
        max_minutes=max_minutes,
    )
