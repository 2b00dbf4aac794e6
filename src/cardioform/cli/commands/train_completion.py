"""`cardioform train completion`."""

from typing import Annotated

from typer import Option

from cardioform.cli.app import train
from cardioform.cli.console import print_scores
from cardioform.cli.options import CohortFolder, From, How, Licence, MaxMinutes, Out, Seed, Validate


@train.command()
def completion(
    cohort: CohortFolder,
    out: Out,
    how: How,
    steps: Annotated[int, Option(min=1, help="Batches to train on.")] = 1600,
    validate: Validate = None,
    licence: Licence = None,
    start: From = None,
    seed: Seed = 0,
    max_minutes: MaxMinutes = None,
) -> None:
    """Train the network that completes contours to surfaces, on virtual scans of a cohort's hearts."""
    from cardioform.study.train.completion import train_completion

    print_scores(
        train_completion(
            cohort,
            out,
            how,
            steps=steps,
            validate=validate,
            start=start,
            seed=seed,
            licence=licence,
            max_minutes=max_minutes,
        )
    )
