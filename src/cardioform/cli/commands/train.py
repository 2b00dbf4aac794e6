"""`cardioform train`."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

import cardioform as cf
from cardioform.cli.app import Bundle, train
from cardioform.cli.console import print_scores
from cardioform.cli.options import (
    AnyExecution,
    Beat,
    CohortFolder,
    From,
    KeyedExecution,
    Licence,
    MaxMinutes,
    Out,
    PhaseNames,
    Seed,
    SerialScanExecution,
    Steps,
    SurfaceNames,
    Validate,
    names,
)
from cardioform.cli.outcome_options import Asked, Covariates, Features, Prevalence


def _training(start: From = None, seed: Seed = 0, max_minutes: MaxMinutes = None) -> dict[str, Any]:
    return {"start": start, "seed": seed, "max_minutes": max_minutes}


Training = Annotated[dict[str, Any], Bundle(_training)]


@train.command()
def vae(
    data: Annotated[Path, Argument(metavar="DATA", exists=True, help="A cohort, or a file from `pack`.")],
    out: Out,
    execution: AnyExecution,
    preset: Annotated[str, Option(help="default; point-vae, the published design for a CPU; or paper.")] = "default",
    start: From = None,
    latent: Annotated[int | None, Option(min=2, max=256, help="The size of the code.", show_default="16")] = None,
    phases: PhaseNames = None,
    beat: Beat = None,
    surfaces: SurfaceNames = None,
    steps: Steps = None,
    validation_share: Annotated[
        float | None, Option(min=0, max=0.5, help="The share of people held out.", show_default="the preset's")
    ] = None,
    licence: Licence = None,
    max_minutes: MaxMinutes = None,
    seed: Seed = 0,
    person: Annotated[str | None, Option(metavar="COLUMN", help="What is equal for one person's scans.")] = None,
    key: Annotated[
        Path | None, Option(exists=True, dir_okay=False, help="The file that links DICOM pseudonyms to PatientID.")
    ] = None,
) -> None:
    """Train a shape model."""
    options = cf.VAEOptions(
        preset, start, latent, names(phases), names(surfaces), steps, validation_share, licence, seed, person, key, beat
    )
    model = cf.train_vae(data, out, options, execution, max_minutes)
    for component in model.scores["components"]:
        print("{name}  {effect_mm:.2f} mm  {description}".format(**component))
    print_scores(model)


@train.command()
def completion(
    cohort: CohortFolder,
    out: Out,
    execution: KeyedExecution,
    training: Training,
    preset: Annotated[Literal["default", "folding"], Option(help="folding is the published design.")] = "default",
    steps: Steps = None,
    validate: Validate = None,
    licence: Licence = None,
) -> None:
    """Train the network that completes contours to surfaces, on virtual scans of a cohort's hearts."""
    print_scores(
        cf.train_completion(
            cohort, out, execution, preset=preset, steps=steps, validate=validate, licence=licence, **training
        )
    )


@train.command()
def segmenter(
    data: Annotated[
        Path,
        Argument(
            metavar="DATA",
            exists=True,
            help="NIfTI images with masks, a manifest CSV, or a cohort corrected in review.",
        ),
    ],
    out: Out,
    execution: SerialScanExecution,
    training: Training,
    view: Annotated[Literal["sa", "2ch", "4ch", "la"], Option(help="la is both long-axis views.")] = "sa",
    preset: Annotated[
        Literal["full", "tune"] | None,
        Option(help="The length of training.", show_default="tune with --from, else full"),
    ] = None,
    steps: Steps = None,
    validate: Validate = None,
    adversarial: Annotated[bool, Option("--adversarial", help="Add a critic's loss.")] = False,
    hearts: Annotated[
        Path | None,
        Option(metavar="COHORT", exists=True, help="Render long-axis images from short-axis DATA and these hearts."),
    ] = None,
    licence: Licence = None,
) -> None:
    """Train or fine-tune the segmenter of one view on labelled images."""
    training |= {"view": view, "preset": preset, "steps": steps, "validate": validate, "licence": licence}
    print_scores(cf.train_segmenter(data, out, execution, adversarial=adversarial, hearts=hearts, **training))


@train.command()
def predictor(
    cohort: CohortFolder,
    out: Out,
    options: Asked,
    execution: AnyExecution,
    training: Training,
    preset: Annotated[
        str,
        Option(
            "--preset",
            "--method",
            help="A method of evaluate: lv-ef, rv-ef, ef, wall, measures or code. For a binary outcome also "
            "wall-by-class, code-and-wall or multi-objective; full trains its every weight, and paper from scratch.",
            show_default="code-and-wall for a binary outcome, else wall",
        ),
    ] = "default",
    features: Features = None,
    covariates: Covariates = None,
    prevalence: Prevalence = None,
    steps: Steps = None,
) -> None:
    """Train a predictor of a binary outcome, of one of several classes, or of a number."""
    training |= {"preset": preset, "features": features, "covariates": covariates, "prevalence": prevalence}
    print_scores(cf.train_predictor(cohort, out, options, steps=steps, execution=execution, **training))


@train.command()
def survival(
    cohort: CohortFolder,
    out: Out,
    options: Asked,
    execution: AnyExecution,
    preset: Annotated[
        str, Option("--preset", "--method", help="lv-ef, rv-ef, ef, wall, measures or code.", show_default="code")
    ] = "default",
    features: Features = None,
    covariates: Covariates = None,
    start: From = None,
    seed: Seed = 0,
) -> None:
    """Fit Cox regression to the shape code, or to measures."""
    model: dict[str, Any] = {"preset": preset, "features": features, "covariates": covariates}
    print_scores(cf.train_survival(cohort, out, options, start=start, seed=seed, execution=execution, **model))
