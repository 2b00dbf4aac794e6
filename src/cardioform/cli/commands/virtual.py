"""`cardioform mesh`, `simulate` and `compare`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from cardioform.cli.app import app
from cardioform.cli.console import finish
from cardioform.cli.options import (
    CohortFolder,
    HowWithNeither,
    HowWithoutNetwork,
    Out,
    Seed,
    Settings,
)

_SIZE = "The mean edge length in mm."


@app.command()
def mesh(
    cohort: CohortFolder,
    out: Out,
    how: HowWithoutNetwork,
    size: Annotated[float, Option(help=_SIZE)] = 1.5,
    file_format: Annotated[Literal["vtu", "carp"], Option("--format", help="For ParaView or openCARP.")] = "vtu",
    phase: Annotated[str, Option(help="The phase to mesh.")] = "ED",
    settings: Settings = None,
) -> None:
    """Make a tetrahedral mesh of each heart, with tags, coordinates and fibres."""
    from cardioform.study.ecg.mesh import mesh_cohort

    finish(mesh_cohort(cohort, out, how, size_mm=size, phase=phase, file_format=file_format, settings=settings))


@app.command()
def simulate(
    source: Annotated[Path, Argument(metavar="COHORT|MESHES", exists=True, help="A cohort, or one or more meshes.")],
    out: Out,
    how: HowWithoutNetwork,
    settings: Settings = None,
    size: Annotated[float | None, Option(help=_SIZE, show_default="1.5")] = None,
    unit: Annotated[Literal["mm", "cm", "m", "um"], Option(help="The unit of your own VTK meshes.")] = "mm",
    meshes: Annotated[bool, Option(help="Keep each mesh with its activation times, at about 30 MB.")] = True,
) -> None:
    """Simulate each heart's activation, and the QRS complex of its 12-lead ECG."""
    from cardioform.study.ecg.simulate import simulate_all

    finish(simulate_all(source, out, how, size_mm=size, settings=settings, unit=unit, meshes=meshes))


@app.command()
def compare(
    real: Annotated[Path, Argument(metavar="A", exists=True, file_okay=False, help="The real cohort, or its ECGs.")],
    other: Annotated[Path, Argument(metavar="B", exists=True, file_okay=False, help="The other one.")],
    how: HowWithNeither,
    out: Annotated[Path | None, Option("--out", "-o", help="A CSV file or a folder, for the table and a page.")] = None,
    seed: Seed = 0,
) -> None:
    """Compare two populations by their clinical measures and by the MMD of their ECGs."""
    from cardioform.study.ecg.compare import compare, summary

    print(summary(compare(real, other, out, how, seed=seed)))
