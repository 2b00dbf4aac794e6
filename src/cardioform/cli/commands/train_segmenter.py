"""`cardioform train segmenter`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from cardioform.cli.app import train
from cardioform.cli.options import Device, Exclude, From, MaxMinutes, Out, Overwrite, Seed, execution


@train.command()
def segmenter(
    data: Annotated[Path, Argument(metavar="DATA", exists=True, help="NIfTI images with masks, or a manifest CSV.")],
    out: Out,
    view: Annotated[Literal["sa", "2ch", "4ch", "la"], Option(help="la is both long-axis views.")] = "sa",
    preset: Annotated[
        Literal["full", "tune"] | None,
        Option(help="The length of training.", show_default="tune with --from, else full"),
    ] = None,
    steps: Annotated[int | None, Option(min=1, help="Steps of 12 slices.", show_default="the preset's")] = None,
    start: From = None,
    validate: Annotated[
        str | None, Option(metavar="PATTERN", help="Subjects to validate on, such as '*3'.", show_default="a tenth")
    ] = None,
    adversarial: Annotated[bool, Option("--adversarial", help="Add a critic's loss.")] = False,
    hearts: Annotated[
        Path | None,
        Option(metavar="COHORT", exists=True, help="Render long-axis images from short-axis DATA and these hearts."),
    ] = None,
    licence: Annotated[str | None, Option(help="The terms to record in the model.")] = None,
    seed: Seed = 0,
    max_minutes: MaxMinutes = None,
    overwrite: Overwrite = False,
    exclude: Exclude = None,
    device: Device = None,
) -> None:
    """Train or fine-tune the segmenter of one view on labelled images."""
    from cardioform.study.train_segmenter import train_segmenter

    model = train_segmenter(
        data,
        out,
        execution(overwrite=overwrite, exclude=exclude, device=device),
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
    for name, score in model.scores.items():
        print(f"{name}: {score}")
