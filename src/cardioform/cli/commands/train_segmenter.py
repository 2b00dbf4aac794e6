"""`cardioform train segmenter`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from cardioform.cli.app import train
from cardioform.cli.console import print_scores
from cardioform.cli.options import (
    From,
    HowWithoutWorkers,
    Licence,
    MaxMinutes,
    Out,
    Seed,
    Steps,
    Validate,
)


@train.command()
def segmenter(
    data: Annotated[Path, Argument(metavar="DATA", exists=True, help="NIfTI images with masks, or a manifest CSV.")],
    out: Out,
    how: HowWithoutWorkers,
    view: Annotated[Literal["sa", "2ch", "4ch", "la"], Option(help="la is both long-axis views.")] = "sa",
    preset: Annotated[
        Literal["full", "tune"] | None,
        Option(help="The length of training.", show_default="tune with --from, else full"),
    ] = None,
    steps: Steps = None,
    start: From = None,
    validate: Validate = None,
    adversarial: Annotated[bool, Option("--adversarial", help="Add a critic's loss.")] = False,
    hearts: Annotated[
        Path | None,
        Option(metavar="COHORT", exists=True, help="Render long-axis images from short-axis DATA and these hearts."),
    ] = None,
    licence: Licence = None,
    seed: Seed = 0,
    max_minutes: MaxMinutes = None,
) -> None:
    """Train or fine-tune the segmenter of one view on labelled images."""
    from cardioform.study.train.segmenter import train_segmenter

    print_scores(
        train_segmenter(
            data,
            out,
            how,
            view=view,
            preset=preset,
            steps=steps,
            start=start,
            validate=validate,
            adversarial=adversarial,
            hearts=hearts,
            seed=seed,
            licence=licence,
            max_minutes=max_minutes,
        )
    )
