"""`cardioform report` and `export`."""

from typing import Annotated, Literal

from typer import Option

from cardioform.cli.app import app
from cardioform.cli.console import finish
from cardioform.cli.options import (
    CohortFolder,
    Device,
    Exclude,
    Jobs,
    Model,
    Out,
    Overwrite,
    Scheduler,
    execution,
)


@app.command()
def report(
    cohort: CohortFolder,
    out: Out,
    shareable: Annotated[bool, Option("--shareable", help="Aggregates only: nothing of any one participant.")] = False,
    hearts: Annotated[int, Option(min=0, help="How many hearts to draw in 3D.")] = 16,
    show: Annotated[list[str] | None, Option(metavar="SUBJECT", help="Also draw this subject. Repeatable.")] = None,
    model: Model = "vae",
    device: Device = None,
    overwrite: Overwrite = False,
    exclude: Exclude = None,
) -> None:
    """Write one self-contained HTML page on all that a cohort's folder holds."""
    from cardioform.study.report import write_report

    how = execution(overwrite=overwrite, exclude=exclude, device=device)
    print(write_report(cohort, out, shareable, model, how, hearts, show or ()))


@app.command()
def export(
    cohort: CohortFolder,
    out: Out,
    file_format: Annotated[Literal["vtp", "ply"], Option("--format", help="The files' format.")] = "vtp",
    frame: Annotated[
        Literal["source", "heart"], Option(help="The input's own coordinates, or the frame that all hearts share.")
    ] = "source",
    only: Annotated[Literal["clouds", "surfaces"] | None, Option(help="Write just these.", show_default="both")] = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    overwrite: Overwrite = False,
    exclude: Exclude = None,
) -> None:
    """Write each heart's point clouds and surfaces for ParaView, 3D Slicer or MeshLab."""
    from cardioform.formats.cohort import read_cohort
    from cardioform.study.export import export_cohort

    how = execution(jobs, scheduler, overwrite, exclude)
    finish(export_cohort(read_cohort(cohort), out, how, file_format=file_format, frame=frame, only=only))
