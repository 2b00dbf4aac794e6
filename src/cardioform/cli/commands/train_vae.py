"""`cardioform train vae`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cardioform.cli.app import train
from cardioform.cli.console import print_scores
from cardioform.cli.options import (
    From,
    How,
    Licence,
    MaxMinutes,
    Out,
    PhaseNames,
    Seed,
    Steps,
    SurfaceNames,
    names,
)


@train.command()
def vae(
    data: Annotated[Path, Argument(metavar="DATA", exists=True, help="A cohort, or a file from `pack`.")],
    out: Out,
    how: How,
    preset: Annotated[str, Option(help="default, or paper for the published design.")] = "default",
    start: From = None,
    latent: Annotated[int | None, Option(min=2, max=256, help="The size of the code.", show_default="16")] = None,
    phases: PhaseNames = None,
    surfaces: SurfaceNames = None,
    steps: Steps = None,
    validation_share: Annotated[
        float | None, Option(min=0, max=0.5, help="The share of hearts held out.", show_default="the preset's")
    ] = None,
    licence: Licence = None,
    max_minutes: MaxMinutes = None,
    seed: Seed = 0,
) -> None:
    """Train a shape model (Point VAE)."""
    from cardioform.study.train.vae import VAEOptions, train_vae

    options = VAEOptions(preset, start, latent, names(phases), names(surfaces), steps, validation_share, licence, seed)
    model = train_vae(data, out, options, how, max_minutes)
    for component in model.scores["components"]:
        print("{name}  {effect_mm:.2f} mm  {description}".format(**component))
    print_scores(model)
