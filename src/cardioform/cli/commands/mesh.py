"""`cardioform mesh`."""

from typing import Annotated, Literal

from typer import Option

import cardioform as cf
from cardioform.cli.app import app
from cardioform.cli.console import finish
from cardioform.cli.options import CohortFolder, CpuExecution, Out, Settings

_Format = Annotated[Literal["vtu", "carp", "xdmf"], Option("--format", help="For ParaView, openCARP or FEniCS.")]
_RvWall = Annotated[float | None, Option(help="The thickness of the RV's free wall in mm.", show_default="3")]
_Rule = Annotated[Literal["distance", "ldrb"], Option(help="From distances, or by the Laplace-Dirichlet rule.")]
_Helix = Annotated[tuple[float, float], Option(metavar="ENDO EPI", help="The fibres' helix angles in degrees.")]
_Sheet = Annotated[tuple[float, float], Option(metavar="ENDO EPI", help="The sheets' angles in degrees.")]


@app.command(place=45)
def mesh(
    cohort: CohortFolder,
    out: Out,
    execution: CpuExecution,
    size: Annotated[float, Option(help="The mean edge length in mm.")] = 1.5,
    file_format: _Format = "vtu",
    phase: Annotated[str, Option(help="The phase to mesh.")] = "ED",
    settings: Settings = None,
    rv_wall: _RvWall = None,
    fibres: _Rule = "distance",
    helix: _Helix = (60, -60),
    sheet: _Sheet = (0, 0),
    coordinates: Annotated[bool, Option(help="Add Cobiveco's and UVC's coordinates.")] = True,
) -> None:
    """Make a tetrahedral mesh of each heart, with tags, coordinates and fibres."""
    from cardioform.meshing.fibres import Fibres

    table = cf.mesh_cohort(
        cohort,
        out,
        execution,
        size_mm=size,
        phase=phase,
        file_format=file_format,
        settings=settings,
        rv_wall_mm=rv_wall,
        fibres=Fibres(fibres, helix, sheet),
        coordinates=coordinates,
    )
    finish(table)
