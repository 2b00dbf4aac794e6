"""The commands that lead from scans to hearts and codes, and back."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import cardioform as cf
from cardioform.cli.app import app
from cardioform.cli.console import finish
from cardioform.cli.input_options import Ed, FittingWithModel, Input, Key, LongAxis, Phases, Segmenter, Series
from cardioform.cli.options import (
    Beat,
    CodeExecution,
    CohortFolder,
    CpuExecution,
    KeyedExecution,
    Model,
    Out,
    PhaseNames,
    ScanExecution,
    Seed,
    SurfaceNames,
    names,
)


@app.command(place=10)
def segment(
    source: Annotated[Path, Argument(metavar="INPUT", exists=True, help="DICOM or NIfTI images, or a manifest CSV.")],
    out: Out,
    execution: ScanExecution,
    model: Segmenter = None,
    phases: Phases = "ed-es",
    ed: Ed = "largest",
    long_axis: LongAxis = True,
    key: Key = None,
    series: Series = None,
) -> None:
    """Label the LV, the myocardium and the RV in cine images."""
    finish(
        cf.segment(
            source, out, cf.SegmentOptions(tuple(model or ()), phases == "all", ed, long_axis), execution, key, series
        )
    )


@app.command(place=15)
def reconstruct(
    source: Input, out: Out, fitting: FittingWithModel, execution: ScanExecution, key: Key = None, series: Series = None
) -> None:
    """Make a cohort of 3D hearts from images, masks, contours, surfaces or clouds."""
    finish(cf.reconstruct_cohort(source, out, fitting, execution, key, series).table)


@app.command(place=17)
def measure(
    cohort: CohortFolder,
    execution: CpuExecution,
    out: Annotated[Path | None, Option("--out", "-o", help="A folder.", show_default="COHORT")] = None,
    reference: Annotated[
        str | None, Option(metavar="CONDITION", help='Add z-scores against these subjects, such as "group==NOR".')
    ] = None,
    covariates: Annotated[str | None, Option(help="Adjust the z-scores for these, such as age,sex,bsa_m2.")] = None,
) -> None:
    """Write each heart's volumes, strain, wall and rates to measures.csv, and its beat to curves.csv."""
    finish(cf.measure_cohort(cohort, out, reference, covariates, execution).table)


@app.command(place=20)
def encode(
    cohort: CohortFolder,
    execution: KeyedExecution,
    out: Annotated[Path | None, Option("--out", "-o", help="A CSV file.", show_default="COHORT/latents.csv")] = None,
    model: Model = "bundled:vae",
    refine: Annotated[bool, Option(help="Only for a default model from before 0.4.0: refine its codes.")] = True,
) -> None:
    """Write each heart's shape code to a CSV."""
    finish(cf.encode_cohort(cohort, out or cohort / "latents.csv", model, refine, execution))


@app.command(place=25)
def decode(
    latents: Annotated[Path, Argument(metavar="LATENTS", exists=True, dir_okay=False, help="A CSV from `encode`.")],
    out: Out,
    execution: CodeExecution,
    model: Model = "bundled:vae",
) -> None:
    """Make a cohort from shape codes."""
    finish(cf.decode_codes(latents, out, model, execution).table)


@app.command(place=30)
def generate(
    count: Annotated[int, Option("-n", "--count", help="How many hearts.")],
    out: Out,
    execution: CodeExecution,
    like: Annotated[Path | None, Option(metavar="COHORT", exists=True, help="Imitate this cohort.")] = None,
    like_where: Annotated[
        str | None, Option(metavar="CONDITION", help='Imitate only these of its subjects, such as "group==HCM".')
    ] = None,
    where: Annotated[list[str] | None, Option(help='Such as "lv_ef_pct<40", or with --like "sex==F".')] = None,
    model: Model = "bundled:vae",
    seed: Seed = 0,
) -> None:
    """Make a cohort of virtual hearts."""
    finish(cf.generate_cohort(count, out, model, like, where or (), seed, execution, like_where).table)


@app.command(place=60)
def export(
    cohort: CohortFolder,
    out: Out,
    execution: CpuExecution,
    file_format: Annotated[Literal["vtp", "ply"], Option("--format", help="The files' format.")] = "vtp",
    frame: Annotated[
        Literal["source", "heart"], Option(help="The input's own coordinates, or the frame that all hearts share.")
    ] = "source",
    only: Annotated[Literal["clouds", "surfaces"] | None, Option(help="Write just these.", show_default="both")] = None,
) -> None:
    """Write each heart's point clouds, surfaces and beat for ParaView, 3D Slicer or MeshLab."""
    finish(cf.export_cohort(cohort, out, execution, file_format=file_format, frame=frame, only=only))


@app.command(place=70)
def pack(
    cohort: CohortFolder,
    out: Out,
    execution: CpuExecution,
    phases: PhaseNames = None,
    beat: Beat = None,
    surfaces: SurfaceNames = None,
) -> None:
    """Pack a cohort's surfaces into one .npy file, for `train vae` on another machine."""
    finish(cf.pack_cohort(cohort, out, names(phases), names(surfaces), execution, beat))
