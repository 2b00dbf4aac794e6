"""`cardioform export`."""

from typing import Annotated, Literal

from typer import Option

from cardioform.cli.app import app
from cardioform.cli.console import finish
from cardioform.cli.options import CohortFolder, HowWithoutNetwork, Out


@app.command()
def export(
    cohort: CohortFolder,
    out: Out,
    how: HowWithoutNetwork,
    file_format: Annotated[Literal["vtp", "ply"], Option("--format", help="The files' format.")] = "vtp",
    frame: Annotated[
        Literal["source", "heart"], Option(help="The input's own coordinates, or the frame that all hearts share.")
    ] = "source",
    only: Annotated[Literal["clouds", "surfaces"] | None, Option(help="Write just these.", show_default="both")] = None,
) -> None:
    """Write each heart's point clouds and surfaces for ParaView, 3D Slicer or MeshLab."""
    from cardioform.formats.folders.cohort import read_cohort
    from cardioform.study.hearts.export import export_cohort

    finish(export_cohort(read_cohort(cohort), out, how, file_format=file_format, frame=frame, only=only))
