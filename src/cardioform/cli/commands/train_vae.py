"""`cardioform train vae` and `pack`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cardioform.cli.app import app, train
from cardioform.cli.console import finish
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

Phases = Annotated[str, Option(help="Such as ED,ES.", show_default="the cohort's")]
Surfaces = Annotated[str, Option(help="Such as lv_endo,lv_epi.", show_default="the cohort's")]


def _names(text: str) -> tuple[str, ...]:
    return tuple(text.replace(",", " ").split())


@train.command()
def vae(
    data: Annotated[Path, Argument(metavar="DATA", exists=True, help="A cohort, or a file from `pack`.")],
    out: Out,
    preset: Annotated[str, Option(help="default, or paper for the published design.")] = "default",
    start: From = None,
    latent: Annotated[int | None, Option(min=2, max=256, help="The size of the code.", show_default="16")] = None,
    phases: Phases = "",
    surfaces: Surfaces = "",
    steps: Annotated[int | None, Option(min=1, help="Training steps.", show_default="the preset's")] = None,
    validation_share: Annotated[
        float | None, Option(min=0, max=0.5, help="The share of hearts held out.", show_default="the preset's")
    ] = None,
    licence: Annotated[str | None, Option(help="The terms that the training data puts on the model.")] = None,
    max_minutes: MaxMinutes = None,
    seed: Seed = 0,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    overwrite: Overwrite = False,
    exclude: Exclude = None,
    device: Device = None,
) -> None:
    """Train a shape model (Point VAE)."""
    from cardioform.study.train_vae import VAEOptions, train_vae

    options = VAEOptions(
        preset, start, latent, _names(phases), _names(surfaces), steps, validation_share, licence, seed
    )
    model = train_vae(data, out, options, execution(jobs, scheduler, overwrite, exclude, device), max_minutes)
    for name, value in model.scores.items():
        if name != "components":
            print(f"{name}: {value}")
    for component in model.scores["components"]:
        print("{name}  {effect_mm:.2f} mm  {description}".format(**component))


@app.command()
def pack(
    cohort: CohortFolder,
    out: Out,
    phases: Phases = "",
    surfaces: Surfaces = "",
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    overwrite: Overwrite = False,
    exclude: Exclude = None,
) -> None:
    """Pack a cohort's surfaces into one .npy file, for `train vae` on another machine."""
    from cardioform.formats.cohort import read_cohort
    from cardioform.study.pack import pack_cohort

    how = execution(jobs, scheduler, overwrite, exclude)
    finish(pack_cohort(read_cohort(cohort, how.exclude), out, _names(phases), _names(surfaces), how))
